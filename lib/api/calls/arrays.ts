// Starts the collectives that work on one whole array, and the barrier. Each function checks the call's
// arguments, picks its input and output, and passes them to `startCollective`.
import {
  checkArray,
  checkOp,
  lengthOf,
  checkReducible,
  checkRoot,
  operandOf,
  applyDTypeOption,
  applyDTypeOptionToData,
  requireShape,
  type AnyArray,
} from '../arguments.js';

import type { CallOptions } from '../read-options.js';
import { Pending, type CommunicatorState } from '../state.js';
import { CollectiveType, IN_PLACE, packArgs } from '../../addon/packed-args.js';
import type { DType, Op } from '../../common/dtypes.js';

export type Result = AnyArray | undefined | Pending<AnyArray | undefined>;

/** A scan has the same arguments. */
export function allreduce(
  state: CommunicatorState,
  data: unknown,
  options: CallOptions,
  type = CollectiveType.allreduce,
): Result {
  const dtype = applyDTypeOptionToData(checkReducible(state, 'data', data), options.dtype);
  const input = data as AnyArray;
  const output = outOrInPlace(state, options, input, dtype);
  return startCollective(state, type, checkOp(options.op, dtype), dtype, 0, input, output, options);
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
export function checkArrayOption(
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

export function checkReductionOut(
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
  const { name, counts } = options;
  const { native, handle } = state;
  const inPlace = input === output;
  const packed =
    packArgs(type, op, dtype, root) |
    state.beforeCollective(type, options) |
    (inPlace ? IN_PLACE : 0);
  const from = input && operandOf(input);
  const to = inPlace ? undefined : output && operandOf(output);
  let id;
  // Equal counts make the ordinary call, which every library has.
  if (counts && !areEqual(counts))
    id = native.callUneven(handle, packed, from, inPlace ? from : to, name, counts);
  else if (name === undefined) id = native.call(handle, packed, from, to);
  else id = native.call(handle, packed, from, to, name);
  state.observer?.afterCall(type, {
    op,
    dtype,
    count: countOf(type === CollectiveType.scatter ? output : input),
  });
  return id === undefined ? output : pending(id, [input, output]);
}

function areEqual(counts: Float64Array): boolean {
  return counts.every((count) => count === counts[0]);
}

function countOf(data: AnyArray | undefined): number | undefined {
  return data && lengthOf(data);
}

// This is a separate function because a closure inside `startCollective` would make V8 allocate a
// context on every call, even one that finishes at once.
function pending(id: number, arrays: [AnyArray | undefined, AnyArray | undefined]): Result {
  return new Pending(id, () => arrays[1]);
}
