/** In the order of DType in native/core/types.h. */
export const DTYPES = [
  'int8',
  'uint8',
  'int16',
  'uint16',
  'int32',
  'uint32',
  'int64',
  'uint64',
  'float16',
  'bfloat16',
  'float32',
  'float64',
] as const;

/** In the order of Op in native/core/types.h. */
export const OPS = ['sum', 'prod', 'max', 'min', 'avg'] as const;

/** The type of an array's elements. */
export type DType =
  | 'int8'
  | 'uint8'
  | 'int16'
  | 'uint16'
  | 'int32'
  | 'uint32'
  | 'int64'
  | 'uint64'
  | 'float16'
  | 'bfloat16'
  | 'float32'
  | 'float64';

/** How a reduction combines the ranks' elements. `avg` is for floats only. */
export type Op = 'sum' | 'prod' | 'max' | 'min' | 'avg';

/** The TypedArray that holds each dtype on the host; for 16-bit floats, their bits. */
export type Storage = {
  int8: Int8Array<ArrayBuffer>;
  uint8: Uint8Array<ArrayBuffer>;
  int16: Int16Array<ArrayBuffer>;
  uint16: Uint16Array<ArrayBuffer>;
  int32: Int32Array<ArrayBuffer>;
  uint32: Uint32Array<ArrayBuffer>;
  int64: BigInt64Array<ArrayBuffer>;
  uint64: BigUint64Array<ArrayBuffer>;
  float16: Uint16Array<ArrayBuffer>;
  bfloat16: Uint16Array<ArrayBuffer>;
  float32: Float32Array<ArrayBuffer>;
  float64: Float64Array<ArrayBuffer>;
};

export interface ArrayClass<Array> {
  readonly BYTES_PER_ELEMENT: number;
  new (length: number): Array;
  new (buffer: ArrayBuffer): Array;
}

const CLASSES: { [D in DType]: ArrayClass<Storage[D]> } = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
};

export function storageOf<D extends DType>(dtype: D): ArrayClass<Storage[D]> {
  return CLASSES[dtype];
}

export function sizeOf(dtype: DType): number {
  return CLASSES[dtype].BYTES_PER_ELEMENT;
}

export function isFloat(dtype: DType): boolean {
  return dtype === 'float32' || dtype === 'float64' || isHalf(dtype);
}

export function isHalf(dtype: unknown): dtype is 'float16' | 'bfloat16' {
  return dtype === 'float16' || dtype === 'bfloat16';
}
