// Converts between the bytes of an array and its values. The scripts in bench/ use this too.
import { isFloat, isHalf, storageOf, type DType } from '../../common/dtypes.js';

/** Shifted left by `shift`, a 16-bit float's magnitude is a float32 of `scale` times its value. */
const HALVES = { float16: { shift: 13, scale: 2 ** -112 }, bfloat16: { shift: 16, scale: 1 } };
const SIGN = 0x8000;

const float = new Float32Array(1);
const floatBits = new Uint32Array(float.buffer);

/** Every float must be finite. */
export function decode(bytes: Buffer, dtype: DType): (number | bigint)[] {
  const elements = [...new (storageOf(dtype))(new Uint8Array(bytes).buffer)];
  if (!isHalf(dtype)) return elements;
  const { shift, scale } = HALVES[dtype];
  return elements.map(Number).map((bits) => {
    floatBits[0] = (bits & ~SIGN) << shift;
    return float[0]! / (bits & SIGN ? -scale : scale);
  });
}

/** Integers wrap. A float must be one that the dtype holds exactly. */
export function encode(values: (number | bigint)[], dtype: DType): Buffer {
  const elementOf = (value: number | bigint) => {
    if (dtype.endsWith('int64')) return BigInt(value);
    if (!isFloat(dtype)) return Number(BigInt.asIntN(32, BigInt(value)));
    if (!isHalf(dtype)) return Number(value);
    const { shift, scale } = HALVES[dtype];
    float[0] = Math.abs(Number(value)) * scale;
    return (floatBits[0]! >>> shift) | (value < 0 ? SIGN : 0);
  };
  const array = new (storageOf(dtype))(values.length);
  values.forEach((value, index) => (array[index] = elementOf(value)));
  return Buffer.from(array.buffer);
}
