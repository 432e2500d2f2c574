// Starts the collectives that work on one array, and the barrier. Each function checks the call's
// arguments, picks its input and output, and passes them to `startCollective`.
import {
  checkArray,
  checkOp,
  lengthOf,
  checkReducible,
  checkRoot,
  operandOf,
  pieceLengthOf,
  applyDTypeOption,
  applyDTypeOptionToData,
  requireShape,
  type AnyArray,
} from '../arguments.js';
import { DeviceArrayImpl } from '../device.js';
import { newArrayLike } from '../host-arrays.js';
import type { CallOptions } from '../read-options.js';
import { Pending, type CommunicatorState } from '../state.js';
import { CollectiveType, IN_PLACE, packArgs } from '../../addon/packed-args.js';
import type { DType, Op } from '../../common/dtypes.js';

type Result = AnyArray | undefined | Pending<AnyArray | undefined>;

export function allreduceArray(
  state: CommunicatorState,
  data: unknown,
  options: CallOptions,
): Result {
  const dtype = applyDTypeOptionToData(checkReducible(state, 'data', data), options.dtype);
  const input = data as AnyArray;
  const output = outOrInPlace(state, options, input, dtype);
  return startCollective(
    state,
    CollectiveType.allreduce,
    checkOp(options.op, dtype),
    dtype,
    0,
    input,
    output,
    options,
  );
}

export function reduce(state: CommunicatorState, data: unknown, options: CallOptions): Result {
  const dtype = applyDTypeOptionToData(checkReducible(state, 'data', data), options.dtype);
  const input = data as AnyArray;
  const root = checkRoot(options, state.size);
  const output = state.rank === root ? outOrInPlace(state, options, input, dtype) : undefined;
  return startCollective(
    state,
    CollectiveType.reduce,
    checkOp(options.op, dtype),
    dtype,
    root,
    input,
    output,
    options,
  );
}

export function reduceScatter(
  state: CommunicatorState,
  data: unknown,
  options: CallOptions,
): Result {
  const dtype = applyDTypeOptionToData(checkReducible(state, 'data', data), options.dtype);
  const input = data as AnyArray;
  const op = checkOp(options.op, dtype);
  const length = pieceLengthOf(input, state.size);
  const output =
    options.out === undefined
      ? newLike(input, length)
      : checkReductionOut(state, options, dtype, length);
  return startCollective(state, CollectiveType.reduceScatter, op, dtype, 0, input, output, options);
}

export function broadcast(state: CommunicatorState, data: unknown, options: CallOptions): Result {
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), options.dtype);
  const array = data as AnyArray;
  const root = checkRoot(options, state.size);
  return startCollective(
    state,
    CollectiveType.broadcast,
    undefined,
    dtype,
    root,
    array,
    array,
    options,
  );
}

export function allgather(state: CommunicatorState, data: unknown, options: CallOptions): Result {
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), options.dtype);
  const input = data as AnyArray;
  const output = outOrNew(state, options, input, dtype, lengthOf(input) * state.size);
  return startCollective(
    state,
    CollectiveType.allgather,
    undefined,
    dtype,
    0,
    input,
    output,
    options,
  );
}

export function gather(state: CommunicatorState, data: unknown, options: CallOptions): Result {
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), options.dtype);
  const input = data as AnyArray;
  const root = checkRoot(options, state.size);
  const length = lengthOf(input) * state.size;
  const output = state.rank === root ? outOrNew(state, options, input, dtype, length) : undefined;
  return startCollective(
    state,
    CollectiveType.gather,
    undefined,
    dtype,
    root,
    input,
    output,
    options,
  );
}

export function scatter(state: CommunicatorState, data: unknown, options: CallOptions): Result {
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), options.dtype);
  const output = data as AnyArray;
  const root = checkRoot(options, state.size);
  const length = lengthOf(output) * state.size;
  const input =
    state.rank === root ? checkArrayOption(state, options, 'source', dtype, length) : undefined;
  return startCollective(
    state,
    CollectiveType.scatter,
    undefined,
    dtype,
    root,
    input,
    output,
    options,
  );
}

export function alltoall(state: CommunicatorState, data: unknown, options: CallOptions): Result {
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), options.dtype);
  const input = data as AnyArray;
  const output = outOrNew(
    state,
    options,
    input,
    dtype,
    pieceLengthOf(input, state.size) * state.size,
  );
  return startCollective(
    state,
    CollectiveType.alltoall,
    undefined,
    dtype,
    0,
    input,
    output,
    options,
  );
}

export function barrier(state: CommunicatorState, _data: unknown, options: CallOptions): Result {
  return startCollective(
    state,
    CollectiveType.barrier,
    undefined,
    undefined,
    0,
    undefined,
    undefined,
    options,
  );
}

/** Returns the `out` or `source` array, having checked its dtype and its length. */
function checkArrayOption(
  state: CommunicatorState,
  options: CallOptions,
  name: 'out' | 'source',
  dtype: DType,
  length: number,
): AnyArray {
  const array = options[name];
  const own = applyDTypeOption(checkArray(state, name, array), options.dtype);
  requireShape(name, array as AnyArray, own, dtype, length);
  return array as AnyArray;
}

function checkReductionOut(
  state: CommunicatorState,
  options: CallOptions,
  dtype: DType,
  length: number,
): AnyArray {
  if (dtype === 'uint8') checkReducible(state, 'out', options.out);
  return checkArrayOption(state, options, 'out', dtype, length);
}

function outOrInPlace(
  state: CommunicatorState,
  options: CallOptions,
  data: AnyArray,
  dtype: DType,
): AnyArray {
  return options.out === undefined
    ? data
    : checkReductionOut(state, options, dtype, lengthOf(data));
}

function outOrNew(
  state: CommunicatorState,
  options: CallOptions,
  data: AnyArray,
  dtype: DType,
  length: number,
): AnyArray {
  return options.out === undefined
    ? newLike(data, length)
    : checkArrayOption(state, options, 'out', dtype, length);
}

function newLike(data: AnyArray, length: number): AnyArray {
  if (!DeviceArrayImpl.is(data)) return newArrayLike(data, length);
  return DeviceArrayImpl.deviceOf(data).alloc(
    DeviceArrayImpl.dtypeOf(data),
    length,
  ) as DeviceArrayImpl;
}

/**
 * Passes a checked call to the addon. The call's result is `output`. The arguments are separate,
 * not an object, so that a short call allocates nothing.
 */
export function startCollective(
  state: CommunicatorState,
  type: CollectiveType,
  op: Op | undefined,
  dtype: DType | undefined,
  root: number,
  input: AnyArray | undefined,
  output: AnyArray | undefined,
  options: CallOptions,
): Result {
  const { name } = options;
  const { native, handle } = state;
  const inPlace = input === output;
  const packed =
    packArgs(type, op, dtype, root) |
    state.beforeCollective(type, options) |
    (inPlace ? IN_PLACE : 0);
  const from = input && operandOf(input);
  const to = inPlace ? undefined : output && operandOf(output);
  const id =
    name === undefined
      ? native.call(handle, packed, from, to)
      : native.call(handle, packed, from, to, name);
  state.observer?.afterCall(type, {
    op,
    dtype,
    count: countOf(type === CollectiveType.scatter ? output : input),
  });
  return id === undefined ? output : pending(id, [input, output]);
}

function countOf(data: AnyArray | undefined): number | undefined {
  return data && lengthOf(data);
}

// This is a separate function because a closure inside `startCollective` would make V8 allocate a
// context on every call, even one that finishes at once.
function pending(id: number, arrays: [AnyArray | undefined, AnyArray | undefined]): Result {
  return new Pending(id, () => arrays[1]);
}
