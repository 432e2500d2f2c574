// Seeded inputs that differ in every element and on every rank.
import type { DType } from 'node-collectives';
import { biasOf, CLASSES, FORMATS, isFloat, tabulate } from './reference.js';
import type { Elements, FloatType } from './reference.js';

/**
 * Long arrays repeat with this period, which makes them quick to generate. It is a prime, so that
 * no chunk's length is a multiple of it.
 */
export const PERIOD = 2039;

/** Uniform in [0, 1). */
type Random = () => number;
type Style = (random: Random) => number | bigint;

/** Marsaglia's xorshift. */
function generator(seed: number): Random {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

const pick = <T>(random: Random, choices: readonly T[]) =>
  choices[Math.floor(random() * choices.length)]!;
const sign = (random: Random) => pick(random, [1, -1]);
const significand = (random: Random) => 1 + random() + random() / 2 ** 32;

/** Values whose sums and products stay in float16's normal range, in any order of reduction. */
const moderate: Style = (random) => sign(random) * significand(random) * pick(random, [0.5, 1]);

function floatStyles(dtype: FloatType): Style[] {
  const bias = biasOf(dtype);
  const epsilon = 2 ** -FORMATS[dtype].fraction;
  const normal = 2 ** (1 - bias);
  const largest = (2 - epsilon) * 2 ** bias;
  const edges = [0, 1, normal, normal * epsilon, largest, Infinity, NaN];
  return [
    moderate,
    (random) => sign(random) * significand(random) * 2 ** Math.floor(random() * 16 - 8),
    (random) => sign(random) * significand(random) * 2 ** Math.floor((random() * 2 - 1) * bias),
    (random) => sign(random) * pick(random, edges),
    (random) => sign(random) * 0,
    (random) => sign(random) * random() * normal,
    (random) => sign(random) * random() * largest,
    // Sums of these fall on rounding ties, and lose their small terms unless they are accumulated
    // in a wider type.
    (random) => pick(random, [1, 1 + epsilon, epsilon / 2, epsilon / 4, -1]),
  ];
}

function integerStyles(dtype: DType): Style[] {
  const top = 1n << BigInt(CLASSES[dtype].BYTES_PER_ELEMENT * 8 - 1);
  const edges = [0n, 1n, -1n, top, top - 1n, top + 1n, 2n ** 24n + 1n, 2n ** 53n + 1n];
  const word = (random: Random) => BigInt(random() * 2 ** 32);
  return [
    (random) => (word(random) << 32n) | word(random),
    (random) => Math.floor(random() * 200 - 100),
    (random) => pick(random, edges),
  ];
}

/**
 * Each rank's input to a reduction. An element has the same style on all ranks, so that subnormals
 * are added to subnormals, for example. Floats include NaNs, infinities and extreme magnitudes only
 * with `edgeCases`, since each vendor's library has its own rules for those.
 */
export function operands(
  dtype: DType,
  {
    length,
    size,
    seed,
    edgeCases,
  }: { length: number; size: number; seed: number; edgeCases: boolean },
): Elements[] {
  const random = generator(seed);
  const styles = !isFloat(dtype)
    ? integerStyles(dtype)
    : edgeCases
      ? floatStyles(dtype)
      : [moderate];
  const styleAt = Array.from({ length }, () => pick(random, styles));
  return Array.from({ length: size }, () =>
    tabulate(dtype, length, (index) => styleAt[index]!(random)),
  );
}

/** Arbitrary bits, among them NaNs that would not survive being treated as numbers. */
export function noise(dtype: DType, length: number, seed: number): Elements {
  const random = generator(seed);
  const array = new CLASSES[dtype](Math.min(length, PERIOD));
  const bytes = bytesOf(array);
  for (let index = 0; index < bytes.length; index++) bytes[index] = random() * 256;
  return repeat(array, length);
}

export function repeat<T extends Elements | Float64Array>(period: T, length: number): T {
  if (period.length === length) return period;
  const array = new (period.constructor as new (length: number) => T)(length);
  bytesOf(array).fill(bytesOf(period));
  return array;
}

export function bytesOf(array: ArrayBufferView): Buffer {
  return Buffer.from(array.buffer, array.byteOffset, array.byteLength);
}

export function concatenate(dtype: DType, pieces: readonly Elements[]): Elements {
  return new CLASSES[dtype](new Uint8Array(Buffer.concat(pieces.map(bytesOf))).buffer);
}
