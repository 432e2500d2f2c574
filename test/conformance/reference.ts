// The numeric rules, written as plainly as possible and sharing nothing with the package.
import type { DType, Op } from 'node-collectives';

export const CLASSES = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
} satisfies Record<DType, unknown>;

export const DTYPES = Object.keys(CLASSES) as DType[];

/** Bits of exponent and of stored fraction. */
export const FORMATS = {
  float16: { exponent: 5, fraction: 10 },
  bfloat16: { exponent: 8, fraction: 7 },
  float32: { exponent: 8, fraction: 23 },
  float64: { exponent: 11, fraction: 52 },
};

export type FloatType = keyof typeof FORMATS;
export type HalfType = 'float16' | 'bfloat16';
export type Elements = InstanceType<(typeof CLASSES)[DType]>;

export const isFloat = (dtype: DType): dtype is FloatType => dtype in FORMATS;
export const isHalf = (dtype: DType): dtype is HalfType => dtype.endsWith('float16');

export const BITWISE_OPS: Op[] = ['and', 'or', 'xor'];

/** The arithmetic ops of a dtype. Integers also take the bitwise ones. */
export function opsOf(dtype: DType): Op[] {
  const ops: Op[] = ['sum', 'prod', 'max', 'min'];
  return isFloat(dtype) ? [...ops, 'avg'] : ops;
}

/** The largest exponent of a finite value, which is also the format's bias. */
export const biasOf = (dtype: FloatType) => 2 ** (FORMATS[dtype].exponent - 1) - 1;

export function decodeHalf(dtype: HalfType, bits: number): number {
  const steps = 1 << FORMATS[dtype].fraction;
  const bias = biasOf(dtype);
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = Math.floor((bits & 0x7fff) / steps);
  const fraction = (bits % steps) / steps;
  if (exponent === 2 * bias + 1) return fraction ? NaN : sign * Infinity;
  if (exponent === 0) return sign * fraction * 2 ** (1 - bias);
  return sign * (1 + fraction) * 2 ** (exponent - bias);
}

/** Rounds to nearest, and a tie to even. */
export function encodeHalf(dtype: HalfType, value: number): number {
  const steps = 1 << FORMATS[dtype].fraction;
  const bias = biasOf(dtype);
  const infinity = (2 * bias + 1) * steps;
  if (Number.isNaN(value)) return infinity + steps / 2;
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const magnitude = Math.abs(value);
  if (magnitude === Infinity) return sign | infinity;
  // Math.log2 can be off by one next to a power of two, but there both exponents give the same
  // bits.
  const exponent = Math.max(Math.floor(Math.log2(magnitude)), 1 - bias);
  const exact = (magnitude / 2 ** exponent) * steps;
  const tie = exact % 1 === 0.5;
  const rounded = tie ? 2 * Math.round(exact / 2) : Math.round(exact);
  return sign | Math.min((exponent + bias - 1) * steps + rounded, infinity);
}

export function floatAt(dtype: FloatType, array: Elements, index: number): number {
  const stored = Number(array[index]);
  return isHalf(dtype) ? decodeHalf(dtype, stored) : stored;
}

/** An array whose elements are rounded, or wrapped, from what `valueAt` gives. */
export function tabulate(
  dtype: DType,
  length: number,
  valueAt: (index: number) => number | bigint,
): Elements {
  const array = new CLASSES[dtype](length);
  const wide = dtype.endsWith('int64');
  for (let index = 0; index < length; index++) {
    const value = valueAt(index);
    if (isHalf(dtype)) array[index] = encodeHalf(dtype, Number(value));
    else if (isFloat(dtype)) array[index] = Number(value);
    else array[index] = wide ? BigInt(value) : Number(BigInt.asIntN(32, BigInt(value)));
  }
  return array;
}

const FLOAT_STEPS: Record<string, (a: number, b: number) => number> = {
  sum: (a, b) => a + b,
  avg: (a, b) => a + b,
  prod: (a, b) => a * b,
  max: Math.max,
  min: Math.min,
};

const INTEGER_STEPS: Record<string, (a: bigint, b: bigint) => bigint> = {
  sum: (a, b) => a + b,
  prod: (a, b) => a * b,
  max: (a, b) => (a > b ? a : b),
  min: (a, b) => (a < b ? a : b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

/** The reduction over no ranks, which rank 0 gets from an exclusive scan. */
export function identity(dtype: DType, op: Op, length: number): Elements {
  const span = 1n << BigInt(8 * CLASSES[dtype].BYTES_PER_ELEMENT);
  const lowest = dtype.startsWith('uint') ? 0n : -span / 2n;
  const [max, min] = isFloat(dtype) ? [-Infinity, Infinity] : [lowest, lowest + span - 1n];
  const value = { sum: 0, avg: NaN, prod: 1, max, min, and: -1, or: 0, xor: 0 }[op];
  return tabulate(dtype, length, () => value);
}

/** Reduces the ranks' arrays in rank order. */
export function reduce(dtype: DType, op: Op, inputs: readonly Elements[]): Elements {
  const { length } = inputs[0]!;
  if (!isFloat(dtype)) {
    return tabulate(dtype, length, (index) =>
      inputs.map((input) => BigInt(input[index]!)).reduce(INTEGER_STEPS[op]!),
    );
  }
  const round = dtype === 'float64' ? (value: number) => value : Math.fround;
  return tabulate(dtype, length, (index) => {
    const total = inputs
      .map((input) => floatAt(dtype, input, index))
      .reduce((a, b) => round(FLOAT_STEPS[op]!(a, b)));
    return op === 'avg' ? round(total / inputs.length) : total;
  });
}

/**
 * How far each element may be from the result of `reduce`, when a library reduces moderate values
 * in an order of its own.
 */
export function tolerance(dtype: FloatType, op: Op, inputs: readonly Elements[]): Float64Array {
  // Each side rounds at most once for each rank, by at most half a unit in the last place.
  const relative = inputs.length * 2 ** -FORMATS[dtype].fraction;
  return Float64Array.from({ length: inputs[0]!.length }, (_, index) => {
    if (op === 'min' || op === 'max') return 0;
    const magnitudes = inputs.map((input) => Math.abs(floatAt(dtype, input, index)));
    return (relative * magnitudes.reduce(FLOAT_STEPS[op]!)) / (op === 'avg' ? inputs.length : 1);
  });
}
