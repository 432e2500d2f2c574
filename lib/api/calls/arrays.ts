// Starts the collectives that work on one array, and the barrier. Each function checks the call's
// arguments, picks its input and output, and passes them to `startCollective`.
import {
  checkArray,
  checkOp,
  checkOptions,
  checkReducible,
  checkRoot,
  operandOf,
  pieceLengthOf,
  applyDTypeOption,
  applyDTypeOptionToData,
  requireShape,
  type AnyArray,
  type CheckedOptions,
} from '../arguments.js';
import { DeviceArrayImpl } from '../device.js';
import { newArrayLike } from '../host-arrays.js';
import { Pending, type CommunicatorState } from '../state.js';
import { CollectiveType, IN_PLACE, packArgs } from '../../addon/packed-args.js';
import type { DType, Op } from '../../common/dtypes.js';

type Result = AnyArray | undefined | Pending<AnyArray | undefined>;

export function allreduceArray(state: CommunicatorState, data: unknown, options: unknown): Result {
  const checked = checkOptions(options, 'out');
  const dtype = applyDTypeOptionToData(checkReducible(state, 'data', data), checked.dtype);
  const input = data as AnyArray;
  const output = outOrInPlace(state, checked, input, dtype);
  return startCollective(
    state,
    CollectiveType.allreduce,
    checkOp(checked.op, dtype),
    dtype,
    0,
    input,
    output,
    checked,
  );
}

export function reduce(state: CommunicatorState, data: unknown, options: unknown): Result {
  const checked = checkOptions(options, 'out');
  const dtype = applyDTypeOptionToData(checkReducible(state, 'data', data), checked.dtype);
  const input = data as AnyArray;
  const root = checkRoot(checked, state.size);
  const output = state.rank === root ? outOrInPlace(state, checked, input, dtype) : undefined;
  return startCollective(
    state,
    CollectiveType.reduce,
    checkOp(checked.op, dtype),
    dtype,
    root,
    input,
    output,
    checked,
  );
}

export function reduceScatter(state: CommunicatorState, data: unknown, options: unknown): Result {
  const checked = checkOptions(options, 'out');
  const dtype = applyDTypeOptionToData(checkReducible(state, 'data', data), checked.dtype);
  const input = data as AnyArray;
  const op = checkOp(checked.op, dtype);
  const length = pieceLengthOf(input, state.size);
  const output =
    checked.out === undefined
      ? newLike(input, length)
      : checkReductionOut(state, checked, dtype, length);
  return startCollective(state, CollectiveType.reduceScatter, op, dtype, 0, input, output, checked);
}

export function broadcast(state: CommunicatorState, data: unknown, options: unknown): Result {
  const checked = checkOptions(options);
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), checked.dtype);
  const array = data as AnyArray;
  const root = checkRoot(checked, state.size);
  return startCollective(
    state,
    CollectiveType.broadcast,
    undefined,
    dtype,
    root,
    array,
    array,
    checked,
  );
}

export function allgather(state: CommunicatorState, data: unknown, options: unknown): Result {
  const checked = checkOptions(options, 'out');
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), checked.dtype);
  const input = data as AnyArray;
  const output = outOrNew(state, checked, input, dtype, input.length * state.size);
  return startCollective(
    state,
    CollectiveType.allgather,
    undefined,
    dtype,
    0,
    input,
    output,
    checked,
  );
}

export function gather(state: CommunicatorState, data: unknown, options: unknown): Result {
  const checked = checkOptions(options, 'out');
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), checked.dtype);
  const input = data as AnyArray;
  const root = checkRoot(checked, state.size);
  const length = input.length * state.size;
  const output = state.rank === root ? outOrNew(state, checked, input, dtype, length) : undefined;
  return startCollective(
    state,
    CollectiveType.gather,
    undefined,
    dtype,
    root,
    input,
    output,
    checked,
  );
}

export function scatter(state: CommunicatorState, data: unknown, options: unknown): Result {
  const checked = checkOptions(options, 'source');
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), checked.dtype);
  const output = data as AnyArray;
  const root = checkRoot(checked, state.size);
  const length = output.length * state.size;
  const input =
    state.rank === root ? checkArrayOption(state, checked, 'source', dtype, length) : undefined;
  return startCollective(
    state,
    CollectiveType.scatter,
    undefined,
    dtype,
    root,
    input,
    output,
    checked,
  );
}

export function alltoall(state: CommunicatorState, data: unknown, options: unknown): Result {
  const checked = checkOptions(options, 'out');
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), checked.dtype);
  const input = data as AnyArray;
  const output = outOrNew(
    state,
    checked,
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
    checked,
  );
}

export function barrier(state: CommunicatorState, _data: unknown, options: unknown): Result {
  const checked = checkOptions(options);
  return startCollective(
    state,
    CollectiveType.barrier,
    undefined,
    undefined,
    0,
    undefined,
    undefined,
    checked,
  );
}

/** Returns the `out` or `source` array, having checked its dtype and its length. */
function checkArrayOption(
  state: CommunicatorState,
  checked: CheckedOptions,
  name: 'out' | 'source',
  dtype: DType,
  length: number,
): AnyArray {
  const array = checked[name];
  const own = applyDTypeOption(checkArray(state, name, array), checked.dtype);
  requireShape(name, array as AnyArray, own, dtype, length);
  return array as AnyArray;
}

function checkReductionOut(
  state: CommunicatorState,
  checked: CheckedOptions,
  dtype: DType,
  length: number,
): AnyArray {
  if (dtype === 'uint8') checkReducible(state, 'out', checked.out);
  return checkArrayOption(state, checked, 'out', dtype, length);
}

function outOrInPlace(
  state: CommunicatorState,
  checked: CheckedOptions,
  data: AnyArray,
  dtype: DType,
): AnyArray {
  return checked.out === undefined ? data : checkReductionOut(state, checked, dtype, data.length);
}

function outOrNew(
  state: CommunicatorState,
  checked: CheckedOptions,
  data: AnyArray,
  dtype: DType,
  length: number,
): AnyArray {
  return checked.out === undefined
    ? newLike(data, length)
    : checkArrayOption(state, checked, 'out', dtype, length);
}

function newLike(data: AnyArray, length: number): AnyArray {
  if (!DeviceArrayImpl.is(data)) return newArrayLike(data, length);
  return DeviceArrayImpl.deviceOf(data).alloc(data.dtype, length) as DeviceArrayImpl;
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
  { name }: CheckedOptions,
): Result {
  const { native, handle } = state;
  const inPlace = input === output;
  const packed =
    packArgs(type, op, dtype, root) | state.beforeCollective(type) | (inPlace ? IN_PLACE : 0);
  const from = input && operandOf(input);
  const to = inPlace ? undefined : output && operandOf(output);
  const id =
    name === undefined
      ? native.call(handle, packed, from, to)
      : native.call(handle, packed, from, to, name);
  state.observer?.afterCall(type, {
    op,
    dtype,
    count: (type === CollectiveType.scatter ? output : input)?.length,
  });
  return id === undefined ? output : pending(id, [input, output]);
}

// This is a separate function because a closure inside `startCollective` would make V8 allocate a
// context on every call, even one that finishes at once.
function pending(id: number, arrays: [AnyArray | undefined, AnyArray | undefined]): Result {
  return new Pending(id, () => arrays[1]);
}
