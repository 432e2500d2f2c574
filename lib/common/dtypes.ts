// The element types and the reduction operators, and what is known about each.

/** The addon takes an index into this list, so the order must match native/core/types.h. */
export const OPS = ['sum', 'prod', 'max', 'min', 'avg', 'and', 'or', 'xor'] as const;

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

/** How a reduction combines the ranks' elements. `avg` is for floats, and the bitwise ops for integers. */
export type Op = 'sum' | 'prod' | 'max' | 'min' | 'avg' | 'and' | 'or' | 'xor';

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

interface DTypeInfo<D extends DType> {
  /** The number that stands for it in the addon: the value of DType in native/core/types.h. */
  readonly code: number;
  /** A `half` is a 16-bit float, which a Uint16Array may hold as bits. */
  readonly kind: 'integer' | 'half' | 'float';
  readonly storage: ArrayClass<Storage[D]>;
}

const DTYPE_INFO: { readonly [D in DType]: DTypeInfo<D> } = {
  int8: { code: 0, kind: 'integer', storage: Int8Array },
  uint8: { code: 1, kind: 'integer', storage: Uint8Array },
  int16: { code: 2, kind: 'integer', storage: Int16Array },
  uint16: { code: 3, kind: 'integer', storage: Uint16Array },
  int32: { code: 4, kind: 'integer', storage: Int32Array },
  uint32: { code: 5, kind: 'integer', storage: Uint32Array },
  int64: { code: 6, kind: 'integer', storage: BigInt64Array },
  uint64: { code: 7, kind: 'integer', storage: BigUint64Array },
  float16: { code: 8, kind: 'half', storage: Uint16Array },
  bfloat16: { code: 9, kind: 'half', storage: Uint16Array },
  float32: { code: 10, kind: 'float', storage: Float32Array },
  float64: { code: 11, kind: 'float', storage: Float64Array },
};

/** Every dtype, in the order in which they are listed to the user. */
export const DTYPES = Object.keys(DTYPE_INFO) as readonly DType[];

// Calls search these short lists, which are derived from the table, instead of indexing the table
// by name. V8 makes such a lookup slow as soon as a program has used it with more than one name.
const FLOATS = DTYPES.filter((dtype) => DTYPE_INFO[dtype].kind !== 'integer');
const HALVES: readonly unknown[] = DTYPES.filter((dtype) => DTYPE_INFO[dtype].kind === 'half');
const DTYPES_BY_CODE: DType[] = [];
for (const dtype of DTYPES) DTYPES_BY_CODE[DTYPE_INFO[dtype].code] = dtype;

const FLOAT32_CODE = DTYPE_INFO.float32.code;

/** The number that stands for a dtype in the addon. The commonest dtype skips the search. */
export function dtypeCode(dtype: DType): number {
  return dtype === 'float32' ? FLOAT32_CODE : DTYPES_BY_CODE.indexOf(dtype);
}

export function dtypeOfCode(code: number): DType | undefined {
  return DTYPES_BY_CODE[code];
}

/** The number that stands for an operator in the addon. The default one skips the search. */
export function opCode(op: Op): number {
  return op === 'sum' ? 0 : OPS.indexOf(op);
}

export function storageOf<D extends DType>(dtype: D): ArrayClass<Storage[D]> {
  return DTYPE_INFO[dtype].storage;
}

/** The size of one element, in bytes. */
export function sizeOf(dtype: DType): number {
  return DTYPE_INFO[dtype].storage.BYTES_PER_ELEMENT;
}

export function isFloat(dtype: DType): boolean {
  return FLOATS.includes(dtype);
}

export function takesOp(dtype: DType, op: Op): boolean {
  if (op === 'avg') return isFloat(dtype);
  return !(op === 'and' || op === 'or' || op === 'xor') || !isFloat(dtype);
}

export function isHalf(dtype: unknown): dtype is 'float16' | 'bfloat16' {
  return HALVES.includes(dtype);
}
