// The known answers of native/backends/known_answers.h, as patterns that fill arrays of any length.
import { addon } from '../../addon/index.js';
import { dtypeCode, opCode, sizeOf, type DType, type Op } from '../../common/dtypes.js';
import { decode, encode } from './elements.js';

/** An array repeats its pattern. The period is prime, so that a shift by whole chunks still shows. */
export const PERIOD = 251;

/** The bytes of `PERIOD` elements. */
export type Pattern = Buffer;

/** Returns arbitrary bits that differ on every rank, for collectives that only move data. */
export function noise(dtype: DType, rank: number): Pattern {
  return addon().knownBytes(rank, PERIOD * sizeOf(dtype));
}

/** Returns one rank's input to a reduction. */
export function operands(dtype: DType, op: Op, rank: number, size: number): Pattern {
  return addon().knownInput(dtypeCode(dtype), opCode(op), size, PERIOD, rank);
}

/** Returns the reduction of every rank's `operands`, which has the same bits in any order. */
export function reduction(dtype: DType, op: Op, size: number): Pattern {
  return addon().knownAnswer(dtypeCode(dtype), opCode(op), size, PERIOD);
}

const COMBINE: Record<Exclude<Op, 'avg'>, (a: bigint, b: bigint) => bigint> = {
  sum: (a, b) => a + b,
  prod: (a, b) => a * b,
  max: (a, b) => (a > b ? a : b),
  min: (a, b) => (a < b ? a : b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

/**
 * Returns the reduction of the `operands` of ranks 0 to `last`, which is a scan's result there. The
 * operands are whole numbers, and no partial result is rounded.
 */
export function prefix(dtype: DType, op: Op, last: number, size: number): Pattern {
  if (op === 'avg') throw new Error('A scan takes no average');
  const totals = Array.from({ length: last + 1 }, (_, rank) =>
    decode(operands(dtype, op, rank, size), dtype).map(BigInt),
  ).reduce((sofar, own) => sofar.map((total, index) => COMBINE[op](total, own[index]!)));
  return encode(totals, dtype);
}

/** Returns by how many units in the last place a result may miss `reduction`. */
export function toleranceOf(op: Op | undefined, size: number): number {
  return op ? addon().knownTolerance(opCode(op), size) : 0;
}
