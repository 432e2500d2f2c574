// A verified run is one call with known inputs. It can be repeated for timing, or run and checked.
import { isHalf, type DType, type Op } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import { noise, operands, prefix, reduction, toleranceOf, type Pattern } from './answers.js';
import { shapeOf, type Call, type Collective, type BufferMode } from './collectives.js';
import { piecesOf, sum } from './pieces.js';
import { TestBuffer, type Memory, type Piece } from './test-buffer.js';

export interface RunSpec {
  collective: Collective;
  /** This is set only for a reduction. */
  op?: Op;
  root?: number;
  /** The number of elements in one rank's piece, or the mean if they are uneven. */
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
    const { divided } = shape;
    const { ofInput, countsOn, ownBegin } = piecesOf(shape, count, size);
    const sources = Array.from({ length: divided && divided !== 'input' ? size : 1 }, (_, piece) =>
      shape.source({ rank, size, root: root ?? 0, piece }),
    );
    const expected = sources.map((source): Piece => {
      const lengths = ofInput(source.rank ?? rank);
      const first = sum(lengths.slice(0, source.piece));
      return { pattern: this.#pattern(op, source), first, count: lengths[source.piece]! };
    });
    const inputLength = sum(ofInput(rank));
    const outputLength = sum(expected.map((piece) => piece.count));

    // In place, one buffer holds both arrays, and the shorter is this rank's piece of the longer.
    const inPlace = mode === 'inPlace';
    const results = inPlace ? this.#input : this.#output;
    const inputBegin = inPlace && divided === 'output' ? ownBegin(rank) : 0;
    const outputBegin = inPlace && divided === 'input' ? ownBegin(rank) : 0;
    const isOneArray = inPlace && (!divided || divided === 'both');

    const input = this.#input.view(inputLength, inputBegin);
    const { awaited, blocking }: Call = shape.bind(communicator, {
      input,
      output: isOneArray ? input : results.view(outputLength, outputBegin),
      op,
      root,
      counts: countsOn(rank),
      dtype: isHalf(dtype) && this.memory !== 'card' ? dtype : undefined,
    });
    const call = sync && blocking ? blocking : awaited;

    const own = this.#pattern(op, { rank });
    const reset = async () => {
      // The output gets a pattern that no rank has, so that an earlier result cannot pass for this
      // one.
      const stale = this.#pattern(undefined, { rank: size });
      if (!inPlace || divided === 'output') await results.fill(stale, outputLength);
      await this.#input.fill(own, inputLength, inputBegin);
    };
    const countWrong = () =>
      shape.toRoot && rank !== (root ?? 0)
        ? this.#input.countWrong([{ pattern: own, first: 0, count: inputLength }], 0)
        : results.countWrong(expected, toleranceOf(op, size), outputBegin);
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

  /** Returns a rank's input, or without a rank the reduction of the inputs. */
  #pattern(op: Op | undefined, { rank, upTo }: { rank?: number; upTo?: number }): Pattern {
    const key = `${op} ${rank} ${upTo}`;
    let pattern = this.#patterns.get(key);
    if (!pattern) {
      const { size } = this.communicator;
      if (!op) pattern = noise(this.dtype, rank ?? 0);
      else if (upTo !== undefined) pattern = prefix(this.dtype, op, upTo, size);
      else if (rank === undefined) pattern = reduction(this.dtype, op, size);
      else pattern = operands(this.dtype, op, rank, size);
      this.#patterns.set(key, pattern);
    }
    return pattern;
  }
}
