// Inputs whose reduction has the same bits in any order of folding, at any size of job.
import { isFloat, isHalf, sizeOf, storageOf, type DType, type Op } from '../../common/dtypes.js';

/** An array repeats its pattern. A prime period, so that a slip of whole chunks still shows. */
export const PERIOD = 251;

/** The bytes of `PERIOD` elements. */
export type Pattern = Buffer;

/** Bits of significand, the hidden one included. */
const PRECISION: Partial<Record<DType, number>> = {
  bfloat16: 8,
  float16: 11,
  float32: 24,
  float64: 53,
};

/** How many ranks bring more than zero to one float sum. They take turns by element. */
const ADDENDS = 8;

const STEPS: Record<Op, (a: bigint, b: bigint) => bigint> = {
  sum: (a, b) => a + b,
  avg: (a, b) => a + b,
  prod: (a, b) => BigInt.asIntN(64, a * b),
  max: (a, b) => (a > b ? a : b),
  min: (a, b) => (a < b ? a : b),
};

/** Arbitrary bits that differ on every rank, for collectives that only move data. */
export function noise(dtype: DType, rank: number): Pattern {
  const bytes = Array.from({ length: PERIOD * sizeOf(dtype) }, (_, index) => scramble(rank, index));
  return Buffer.from(bytes.map((bits) => Number(bits & 0xffn)));
}

/** One rank's input to a reduction. */
export function operands(dtype: DType, op: Op, rank: number, size: number): Pattern {
  return tabulate(dtype, (index) => operand(dtype, op, { rank, size, index }));
}

/** The reduction of every rank's `operands`. */
export function reduction(dtype: DType, op: Op, size: number): Pattern {
  return tabulate(dtype, (index) => {
    const total = Array.from({ length: size }, (_, rank) =>
      operand(dtype, op, { rank, size, index }),
    ).reduce(STEPS[op]);
    return op === 'avg' ? Number(total) / size : total;
  });
}

/**
 * By how many units in the last place a result may miss `reduction`. Only an average can: a library
 * may multiply by 1/size, before or after it sums, and that is exact only for a power of two.
 */
export function toleranceOf(op: Op | undefined, size: number): number {
  return op === 'avg' && !Number.isInteger(Math.log2(size)) ? Math.min(size, ADDENDS) + 2 : 0;
}

function operand(
  dtype: DType,
  op: Op,
  { rank, size, index }: { rank: number; size: number; index: number },
): bigint {
  const bits = scramble(rank, index);
  const precision = PRECISION[dtype];
  if (precision === undefined) {
    // An even factor on each of many ranks would wrap every product to zero.
    const value = op === 'prod' ? bits | 1n : bits;
    const width = 8 * sizeOf(dtype);
    return dtype.startsWith('u') ? BigInt.asUintN(width, value) : BigInt.asIntN(width, value);
  }
  // Whole numbers, small enough that no partial result is rounded.
  const position = (rank + ADDENDS * index) % size;
  if (op === 'prod') return BigInt.asIntN(position < 2 ? precision >> 1 : 2, bits) | 1n;
  if (op === 'min' || op === 'max') return BigInt.asIntN(precision, bits);
  if (position >= ADDENDS) return 0n;
  // An average's terms are positive, so that no cancellation can magnify its `slack`.
  const width = precision - Math.log2(ADDENDS);
  return op === 'avg' ? BigInt.asUintN(width, bits) : BigInt.asIntN(width, bits);
}

/** SplitMix64's finaliser. */
function scramble(rank: number, index: number): bigint {
  let bits = BigInt.asUintN(64, (BigInt(rank + 1) << 32n) + BigInt(index + 1));
  bits = BigInt.asUintN(64, (bits ^ (bits >> 30n)) * 0xbf58476d1ce4e5b9n);
  bits = BigInt.asUintN(64, (bits ^ (bits >> 27n)) * 0x94d049bb133111ebn);
  return bits ^ (bits >> 31n);
}

function tabulate(dtype: DType, valueAt: (index: number) => bigint | number): Pattern {
  const array = new (storageOf(dtype))(PERIOD);
  for (let index = 0; index < PERIOD; index++) {
    const value = valueAt(index);
    if (isHalf(dtype)) array[index] = halfBits(dtype, Math.fround(Number(value)));
    else if (isFloat(dtype)) array[index] = Number(value);
    else if (sizeOf(dtype) === 8) array[index] = value;
    else array[index] = Number(BigInt.asIntN(32, BigInt(value)));
  }
  return Buffer.from(array.buffer);
}

/** The nearest 16-bit float to a value within its range. */
function halfBits(dtype: 'float16' | 'bfloat16', value: number): number {
  const [fraction, bias] = dtype === 'float16' ? [10, 15] : [7, 127];
  const exponent = Math.max(Math.floor(Math.log2(Math.abs(value))), 1 - bias);
  // Past 2^52 a double has no fraction, so the addition rounds, and a tie to even.
  const significand = Math.abs(value) * 2 ** (fraction - exponent) + 2 ** 52 - 2 ** 52;
  return (value < 0 ? 0x8000 : 0) + ((exponent + bias - 1) << fraction) + significand;
}
