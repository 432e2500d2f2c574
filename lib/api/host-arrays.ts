// The arrays on the host that calls take and return.
import type { ArrayClass, DType } from '../common/dtypes.js';
import { CollectiveError, messageOf } from '../common/errors.js';

/** `Float16Array`, where the runtime and its types have one. */
export type HalfArray = typeof globalThis extends { Float16Array: { prototype: infer Array } }
  ? Array
  : never;

/** The TypedArrays that can be reduced. A Buffer is a Uint8Array. */
export type NumericArray =
  | Int8Array
  | Uint8Array
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array
  // eslint-disable-next-line @typescript-eslint/no-redundant-type-constituents -- not for all users
  | HalfArray
  | Float32Array
  | Float64Array;

/** The TypedArrays that can be moved. */
export type TypedArray = NumericArray | Uint8ClampedArray;

// Unlike instanceof, this knows arrays from other realms, and cannot be imitated.
// eslint-disable-next-line @typescript-eslint/unbound-method -- it is given its receiver
const tagGetter = Object.getOwnPropertyDescriptor(
  Object.getPrototypeOf(Int8Array.prototype),
  Symbol.toStringTag,
)!.get as (this: unknown) => string | undefined;

/** The name of a TypedArray's built-in class; undefined for anything else. */
export function classNameOf(value: unknown): string | undefined {
  return tagGetter.call(value);
}

export function hostDTypeOf(value: unknown): DType | undefined {
  switch (classNameOf(value)) {
    case 'Float32Array':
      return 'float32';
    case 'Float64Array':
      return 'float64';
    case 'Int32Array':
      return 'int32';
    case 'Uint16Array':
      return 'uint16';
    case 'Uint8Array':
    case 'Uint8ClampedArray':
      return 'uint8';
    case 'Int8Array':
      return 'int8';
    case 'Int16Array':
      return 'int16';
    case 'Uint32Array':
      return 'uint32';
    case 'BigInt64Array':
      return 'int64';
    case 'BigUint64Array':
      return 'uint64';
    case 'Float16Array':
      return 'float16';
    default:
      return undefined;
  }
}

/**
 * The arrays that async calls have accepted, each with a promise of itself once it has needed one.
 * Asking an array for its buffer, and for `then`, would be a third of a short call.
 */
const accepted = new WeakMap<object, Promise<unknown> | null>();

/** As `Promise.resolve`. */
export function cachedPromiseOf<Value>(value: Value): Promise<Value> {
  const known = accepted.get(value as object);
  if (known) return known as Promise<Value>;
  const promise = Promise.resolve(value);
  if (known === null) accepted.set(value as object, promise);
  return promise;
}

/** The memory of a resizable buffer can vanish under a call that goes on in the background. */
export function requireFixedSize(name: string, array: TypedArray): void {
  if (accepted.has(array)) return;
  if ((array.buffer as { resizable?: boolean }).resizable === true) {
    throw new CollectiveError(
      'ERR_INVALID_ARGUMENT',
      `${name} lies in a resizable ArrayBuffer, which only Sync calls take. Pass one of fixed size`,
    );
  }
  accepted.set(array, null);
}

export function builtInClass(name: string): ArrayClass<TypedArray> | undefined {
  return (globalThis as unknown as Partial<Record<string, ArrayClass<TypedArray>>>)[name];
}

/** A zeroed array of the same built-in class, or a Buffer for a Buffer. */
export function newArrayLike(model: TypedArray, length: number): TypedArray {
  if (Buffer.isBuffer(model)) return orOutOfMemory(length, () => Buffer.alloc(length));
  const Class = builtInClass(classNameOf(model)!)!;
  return orOutOfMemory(length, () => new Class(length));
}

export function orOutOfMemory<Array>(length: number, make: () => Array): Array {
  try {
    return make();
  } catch (cause) {
    if (cause instanceof CollectiveError) throw cause;
    const message = `Could not make an array of ${length} elements: ${messageOf(cause)}`;
    throw new CollectiveError('ERR_OUT_OF_MEMORY', message, { cause });
  }
}
