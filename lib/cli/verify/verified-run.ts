// A verified run is one call with known inputs. It can be repeated for timing, or run and checked.
import { isHalf, type DType, type Op } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import { noise, operands, reduction, toleranceOf, type Pattern } from './answers.js';
import { shapeOf, type Call, type Collective, type BufferMode } from './collectives.js';
import { TestBuffer, type Memory, type Piece } from './test-buffer.js';

export interface RunSpec {
  collective: Collective;
  /** This is set only for a reduction. */
  op?: Op;
  root?: number;
  /** The number of elements in one rank's piece. */
  count: number;
  mode: BufferMode;
  sync?: boolean;
}

export interface VerifiedRun {
  /** Whether `call` blocks. */
  sync: boolean;
  call: () => unknown;
  /** Puts the known inputs back. */
  reset: () => Promise<void>;
  /** Counts this rank's wrong elements, after one call on the known inputs. */
  countWrong: () => Promise<number>;
  /** Resets, calls, and counts this rank's wrong elements. */
  check: () => Promise<number>;
}

/** Holds an input and an output of one dtype, which runs of up to `capacity` elements share. */
export class Workspace {
  readonly #input: TestBuffer;
  readonly #output: TestBuffer;
  readonly #patterns = new Map<string, Pattern>();

  constructor(
    private readonly communicator: Communicator,
    private readonly dtype: DType,
    capacity: number,
    private readonly memory: Memory,
  ) {
    this.#input = new TestBuffer(communicator, dtype, capacity, memory);
    this.#output = new TestBuffer(communicator, dtype, capacity, memory);
  }

  prepare({ collective, op, root, count, mode, sync }: RunSpec): VerifiedRun {
    const { communicator, dtype } = this;
    const { rank, size } = communicator;
    const shape = shapeOf(collective);
    const piecesIn = (array: 'input' | 'output') =>
      shape.divided === array || shape.divided === 'both' ? size : 1;
    const [inputLength, outputLength] = [count * piecesIn('input'), count * piecesIn('output')];
    const inPlace = mode === 'inPlace';

    const input = this.#input.view(inputLength);
    const { awaited, blocking }: Call = shape.bind(communicator, {
      input,
      output: inPlace ? input : this.#output.view(outputLength),
      op,
      root,
      dtype: isHalf(dtype) && this.memory !== 'card' ? dtype : undefined,
    });
    const call = sync && blocking ? blocking : awaited;

    const reset = async () => {
      await this.#input.fill(this.#pattern(op, rank), inputLength);
      // The output gets a pattern that no rank has, so that an earlier result cannot pass for this
      // one.
      if (!inPlace) await this.#output.fill(this.#pattern(undefined, size), outputLength);
    };
    const countWrong = async () => {
      if (shape.toRoot && rank !== (root ?? 0)) {
        const untouched = { pattern: this.#pattern(op, rank), first: 0, count: inputLength };
        return this.#input.countWrong([untouched], 0);
      }
      const pieces = Array.from({ length: piecesIn('output') }, (_, piece): Piece => {
        const source = shape.source({ rank, size, root: root ?? 0, piece });
        return { pattern: this.#pattern(op, source.rank), first: source.piece * count, count };
      });
      return (inPlace ? this.#input : this.#output).countWrong(pieces, toleranceOf(op, size));
    };
    const check = async () => {
      await reset();
      await call();
      return countWrong();
    };
    return { sync: call === blocking, call, reset, countWrong, check };
  }

  free(): void {
    this.#input.free();
    this.#output.free();
  }

  /** Returns a rank's input, or without a rank the reduction of all the inputs. */
  #pattern(op: Op | undefined, rank: number | undefined): Pattern {
    const key = `${op} ${rank}`;
    let pattern = this.#patterns.get(key);
    if (!pattern) {
      const { size } = this.communicator;
      if (!op) pattern = noise(this.dtype, rank ?? 0);
      else if (rank === undefined) pattern = reduction(this.dtype, op, size);
      else pattern = operands(this.dtype, op, rank, size);
      this.#patterns.set(key, pattern);
    }
    return pattern;
  }
}
