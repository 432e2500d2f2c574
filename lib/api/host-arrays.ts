// The arrays on the host that calls take and return.
import { types } from 'node:util';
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

/**
 * Returns the engine's own getter of a property. A program cannot override it, and unlike
 * instanceof it recognises objects from other realms, such as vm contexts.
 */
function builtInGetter<Value>(prototype: unknown, key: PropertyKey): (this: unknown) => Value {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is given its receiver
  return Object.getOwnPropertyDescriptor(prototype, key)!.get!;
}

const TYPED_ARRAY: unknown = Object.getPrototypeOf(Int8Array.prototype);
const tagGetter = builtInGetter<string | undefined>(TYPED_ARRAY, Symbol.toStringTag);
const lengthGetter = builtInGetter<number>(TYPED_ARRAY, 'length');
const bufferGetter = builtInGetter<ArrayBufferLike>(TYPED_ARRAY, 'buffer');
const resizableGetter = builtInGetter<boolean>(ArrayBuffer.prototype, 'resizable');
const byteLengthGetter = builtInGetter<number>(ArrayBuffer.prototype, 'byteLength');

export function hostLengthOf(array: TypedArray): number {
  return lengthGetter.call(array);
}

/** The size of an ArrayBuffer, or of the one behind a TypedArray. It is 0 for anything else. */
export function bufferBytesOf(value: unknown): number {
  const buffer = classNameOf(value) === undefined ? value : bufferGetter.call(value);
  return types.isArrayBuffer(buffer) ? byteLengthGetter.call(buffer) : 0;
}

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
 * The arrays that async calls have found to be of fixed size. Each maps to a promise that is
 * resolved with the array, or to null until one is needed. Without this cache, reading the array's
 * `buffer` and looking up its `then` would take a third of a short call's time.
 */
const accepted = new WeakMap<object, Promise<unknown> | null>();

/** Does what `Promise.resolve` does, but reuses the promise of an accepted array. */
export function cachedPromiseOf<Value>(value: Value): Promise<Value> {
  const known = accepted.get(value as object);
  if (known) return known as Promise<Value>;
  const promise = Promise.resolve(value);
  if (known === null) accepted.set(value as object, promise);
  return promise;
}

export function isResizable(array: TypedArray): boolean {
  const buffer = bufferGetter.call(array);
  return types.isArrayBuffer(buffer) && resizableGetter.call(buffer);
}

/** Refuses an array in a resizable buffer, which could shrink while a background call uses it. */
export function requireFixedSize(name: string, array: TypedArray): void {
  if (accepted.has(array)) return;
  if (isResizable(array)) {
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

/** Makes a zeroed array of the same built-in class as `model`, or a Buffer for a Buffer. */
export function newArrayLike(model: TypedArray, length: number): TypedArray {
  const name = classNameOf(model)!;
  if (name === 'Uint8Array' && Buffer.isBuffer(model))
    return orOutOfMemory(length, () => Buffer.alloc(length));
  const Class = builtInClass(name)!;
  return orOutOfMemory(length, () => new Class(length));
}

/** Runs `make`, and reports a failure to allocate as `ERR_OUT_OF_MEMORY`. */
export function orOutOfMemory<Array>(length: number, make: () => Array): Array {
  try {
    return make();
  } catch (cause) {
    if (cause instanceof CollectiveError) throw cause;
    const message = `Could not make an array of ${length} elements: ${messageOf(cause)}`;
    throw new CollectiveError('ERR_OUT_OF_MEMORY', message, { cause });
  }
}
