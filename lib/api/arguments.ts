// Checks a call's arguments. Each error says what to pass instead.
import { DeviceArrayImpl, type OpenDevice } from './device.js';
import {
  classNameOf,
  hostDTypeOf,
  hostLengthOf,
  requireFixedSize,
  type TypedArray,
} from './host-arrays.js';
import type { CallOptions } from './read-options.js';
import type { Operand } from '../addon/index.js';
import { isHalf, OPS, takesOp, type DType, type Op } from '../common/dtypes.js';
import { CollectiveError, integerIn, invalidArgument, oneOf } from '../common/errors.js';

export type AnyArray = TypedArray | DeviceArrayImpl;

/** An array's real length, whatever its `length` property has been made to say. */
export function lengthOf(array: AnyArray): number {
  return ArrayBuffer.isView(array) ? hostLengthOf(array) : DeviceArrayImpl.lengthOf(array);
}

export function isAnyArray(value: unknown): boolean {
  return ArrayBuffer.isView(value) || DeviceArrayImpl.is(value);
}

export type Scalar = number | bigint;

export function isScalar(value: unknown): value is Scalar {
  return typeof value === 'number' || typeof value === 'bigint';
}

export function dtypeOfScalar(name: string, value: Scalar): 'float64' | 'int64' {
  if (typeof value === 'number') return 'float64';
  if (BigInt.asIntN(64, value) === value) return 'int64';
  throw invalidArgument(name, 'a bigint that fits in int64', value);
}

/** Reads each element of a list once. It stops after one that is no array, and so will be refused. */
export function readList(list: unknown[]): unknown[] {
  const elements = [];
  for (let index = 0, { length } = list; index < length; index++) {
    const element = list[index];
    elements.push(element);
    if (!isAnyArray(element)) break;
  }
  return elements;
}

/** `name` says which of a call's many arrays has that dtype. */
export function checkOp(given: unknown = 'sum', dtype?: DType, name?: string): Op {
  if (given === 'sum') return given;
  const op = oneOf('op', given, OPS);
  if (dtype === undefined || takesOp(dtype, op)) return op;
  const got = `but got ${dtype}${name ? ` in ${name}` : ''}`;
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    op === 'avg'
      ? `op 'avg' needs floats, ${got}. Use 'sum' and divide, or pass a float array`
      : `op '${op}' needs integers, ${got}. Pass an integer array, or a bigint in place of a number`,
  );
}

export function checkRank(name: string, rank: unknown, size: number): number {
  return integerIn(name, rank, 0, size - 1);
}

export function checkRoot({ root }: CallOptions, size: number): number {
  return root === undefined ? 0 : checkRank('root', root, size);
}

/** What the array checks need to know about a call: its device, and whether it is a Sync one. */
export interface CallContext {
  readonly device: OpenDevice | undefined;
  readonly blocking: boolean;
}

/** Checks that the call can use this array. Returns its dtype, ignoring the `dtype` option. */
export function checkArray(context: CallContext, name: string, value: unknown): DType {
  const dtype = hostDTypeOf(value);
  if (dtype !== undefined) {
    if (!context.blocking) requireFixedSize(name, value as TypedArray);
    return dtype;
  }
  if (!DeviceArrayImpl.is(value)) {
    const isOfNumbers = Array.isArray(value) && typeof value[0] !== 'object';
    const hint = isOfNumbers ? ', such as Float32Array.from(numbers),' : '';
    throw invalidArgument(name, `a TypedArray${hint} or a DeviceArray`, value);
  }
  if (DeviceArrayImpl.deviceOf(value) === context.device) return DeviceArrayImpl.dtypeOf(value);
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `${name} is not on this communicator's card. Take it from this communicator's device`,
  );
}

/** Like `checkArray`, for an array that is to be reduced. */
export function checkReducible(context: CallContext, name: string, value: unknown): DType {
  const dtype = checkArray(context, name, value);
  if (dtype === 'uint8' && classNameOf(value) === 'Uint8ClampedArray') {
    throw invalidArgument(name, 'a Uint8Array, since reductions wrap and do not clamp', value);
  }
  return dtype;
}

/** Returns the dtype that an array holds, given that the `dtype` option can label a Uint16Array. */
export function applyDTypeOption(dtype: DType, label: unknown): DType {
  if (label === undefined) return dtype;
  if (!isHalf(label)) throw invalidArgument('dtype', "'float16' or 'bfloat16'", label);
  return dtype === 'uint16' ? label : dtype;
}

/** Like `applyDTypeOption`, but for the call's `data`. Throws if the option does not fit it. */
export function applyDTypeOptionToData(dtype: DType, label: unknown): DType {
  const labelled = applyDTypeOption(dtype, label);
  if (label === undefined || labelled === label) return labelled;
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `The dtype option says what a Uint16Array holds, but data is ${dtype}. Leave it out`,
  );
}

export function requireShape(
  name: string,
  array: AnyArray,
  got: DType,
  dtype: DType,
  length: number,
): void {
  const own = lengthOf(array);
  if (got === dtype && own === length) return;
  const detached = own === 0 ? ' (is its buffer detached?)' : '';
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `${name} must hold ${length} elements of ${dtype}, but has ${own} of ${got}${detached}`,
  );
}

/** Returns the length of each rank's piece of `data`, which must divide evenly. */
export function pieceLengthOf(data: AnyArray, size: number): number {
  const length = lengthOf(data);
  if (length % size === 0) return length / size;
  const expected = `a multiple of the job's size, ${size}, unless the call takes counts`;
  throw invalidArgument('data.length', expected, length);
}

export function operandOf(array: AnyArray): Operand {
  return ArrayBuffer.isView(array) ? array : DeviceArrayImpl.viewOf(array);
}
