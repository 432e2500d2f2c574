// An array, on the host or the card, that is filled with patterns and compared with them.
import { orOutOfMemory } from '../../api/host-arrays.js';
import { isHalf, sizeOf, storageOf, type DType, type Storage } from '../../common/dtypes.js';
import type { Communicator, DeviceArray } from '../../index.js';
import { PERIOD, type Pattern } from './answers.js';

export type Memory = 'ordinary' | 'alloc' | 'card';

type HostArray = Storage[DType];
export type Data = HostArray | DeviceArray;

/** Part of a result: `count` elements of a pattern, from its element `first` on. */
export interface Piece {
  pattern: Pattern;
  first: number;
  count: number;
}

/**
 * How many elements are handled at once. It is a whole number of periods, and well below a Buffer's
 * limit.
 */
const BLOCK = 256 * PERIOD;

export class TestBuffer {
  readonly #width: number;
  /** The array itself, or with card memory the copy that is written to the card and read back. */
  readonly #host: HostArray;
  readonly #card?: DeviceArray;

  constructor(communicator: Communicator, dtype: DType, length: number, memory: Memory) {
    this.#width = sizeOf(dtype);
    this.#card = memory === 'card' ? communicator.device?.alloc(dtype, length) : undefined;
    this.#host =
      memory === 'alloc'
        ? communicator.alloc(isHalf(dtype) ? 'uint16' : dtype, length)
        : orOutOfMemory(length, () => new (storageOf(dtype))(length));
  }

  /** Returns `length` elements from `begin` on, for a collective. */
  view(length: number, begin = 0): Data {
    return (this.#card ?? this.#host).subarray(begin, begin + length);
  }

  async fill(pattern: Pattern, length: number, begin = 0): Promise<void> {
    const end = begin + length;
    for (const block of this.#blocks(begin, end)) block.fill(pattern);
    await this.#card?.subarray(begin, end).write(this.#host.subarray(begin, end));
  }

  /**
   * Counts the elements that differ from the pieces, laid end to end from `begin`, by more than
   * `tolerance` units in the last place.
   */
  async countWrong(pieces: readonly Piece[], tolerance: number, begin = 0): Promise<number> {
    const end = pieces.reduce((sum, { count }) => sum + count, begin);
    await this.#card?.subarray(begin, end).read(this.#host.subarray(begin, end));

    let wrong = 0;
    for (const { pattern, first, count } of pieces) {
      const cut = (first % PERIOD) * this.#width;
      const rotated = Buffer.concat([pattern.subarray(cut), pattern.subarray(0, cut)]);
      const expected = Buffer.alloc(Math.min(count, BLOCK) * this.#width, rotated);
      for (const block of this.#blocks(begin, begin + count)) {
        wrong += this.#differences(block, expected.subarray(0, block.length), tolerance);
      }
      begin += count;
    }
    return wrong;
  }

  free(): void {
    this.#card?.free();
  }

  *#blocks(begin: number, end: number): Generator<Buffer> {
    for (; begin < end; begin += BLOCK) {
      const block = this.#host.subarray(begin, Math.min(begin + BLOCK, end));
      yield Buffer.from(block.buffer, block.byteOffset, block.byteLength);
    }
  }

  #differences(actual: Buffer, expected: Buffer, tolerance: number): number {
    if (actual.equals(expected)) return 0;
    const bitsAt = (bytes: Buffer, at: number) =>
      this.#width === 8 ? bytes.readBigUInt64LE(at) : BigInt(bytes.readUIntLE(at, this.#width));
    let count = 0;
    for (let at = 0; at < actual.length; at += this.#width) {
      if (Math.abs(Number(bitsAt(actual, at) - bitsAt(expected, at))) > tolerance) count++;
    }
    return count;
  }
}
