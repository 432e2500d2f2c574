// Starts the collectives in which an array has a piece for each rank. The pieces are equal, unless
// the option `counts` gives their lengths.
import {
  applyDTypeOption,
  applyDTypeOptionToData,
  checkArray,
  checkOp,
  checkReducible,
  checkRoot,
  isAnyArray,
  lengthOf,
  operandOf,
  pieceLengthOf,
  requireShape,
  type AnyArray,
} from '../arguments.js';
import { DeviceArrayImpl } from '../device.js';
import { newArrayLike, type TypedArray } from '../host-arrays.js';
import type { CallOptions } from '../read-options.js';
import { Pending, type CommunicatorState } from '../state.js';
import { checkArrayOption, checkReductionOut, startCollective, type Result } from './arrays.js';
import type { AlltoallvResult } from '../../addon/index.js';
import { CollectiveType, packArgs } from '../../addon/packed-args.js';
import type { DType } from '../../common/dtypes.js';
import { CollectiveError, integerIn, invalidArgument } from '../../common/errors.js';

export function reduceScatter(
  state: CommunicatorState,
  data: unknown,
  options: CallOptions,
): Result {
  const dtype = applyDTypeOptionToData(checkReducible(state, 'data', data), options.dtype);
  const input = data as AnyArray;
  const op = checkOp(options.op, dtype);
  const length = options.counts
    ? checkDivision(state, options.counts, input)[state.rank]!
    : pieceLengthOf(input, state.size);
  const output =
    options.out === undefined
      ? newLike(input, length)
      : checkReductionOut(state, options, dtype, length);
  return startCollective(state, CollectiveType.reduceScatter, op, dtype, 0, input, output, options);
}

export function allgather(state: CommunicatorState, data: unknown, options: CallOptions): Result {
  const dtype = checkData(state, data, options);
  const input = data as AnyArray;
  const output = outOrNew(state, options, input, dtype, totalLength(state, options, input));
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
  const dtype = checkData(state, data, options);
  const input = data as AnyArray;
  const root = checkRoot(options, state.size);
  const length = totalLength(state, options, input);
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
  const dtype = checkData(state, data, options);
  const output = data as AnyArray;
  const root = checkRoot(options, state.size);
  const length = totalLength(state, options, output);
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
  const dtype = checkData(state, data, options);
  const input = data as AnyArray;
  const length = pieceLengthOf(input, state.size) * state.size;
  const output = outOrNew(state, options, input, dtype, length);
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

export function alltoallv(state: CommunicatorState, data: unknown, options: CallOptions): unknown {
  const dtype = checkData(state, data, options);
  const input = data as AnyArray;
  if (!options.counts)
    throw invalidArgument('counts', 'how many elements go to each rank', undefined);
  const counts = checkDivision(state, options.counts, input);
  const out = options.out as AnyArray | undefined;
  if (out !== undefined) {
    const own = applyDTypeOption(checkArray(state, 'out', out), options.dtype);
    requireShape('out', out, own, dtype, lengthOf(out));
  }

  const type = CollectiveType.alltoallv;
  const packed = packArgs(type, undefined, dtype) | state.beforeCollective(type, options);
  const [from, to] = [operandOf(input), out && operandOf(out)];
  const started = state.native.alltoallv(state.handle, packed, from, to, options.name, counts);
  state.observer?.afterCall(type, { dtype, count: lengthOf(input) });
  const finish = (result: unknown) => arrived(state, result as AlltoallvResult, input, out);
  return typeof started === 'number' ? new Pending(started, finish) : finish(started);
}

function arrived(
  { native }: CommunicatorState,
  { counts, view, received }: AlltoallvResult,
  input: AnyArray,
  out: AnyArray | undefined,
) {
  const length = counts.reduce((total, count) => total + count, 0);
  if (out) return { data: startOf(out, length), counts };
  if (DeviceArrayImpl.is(input)) {
    const [device, dtype] = [DeviceArrayImpl.deviceOf(input), DeviceArrayImpl.dtypeOf(input)];
    return { data: new DeviceArrayImpl(device, view!, dtype, length), counts };
  }
  const data: TypedArray = newArrayLike(input, length);
  native.takeReceived(received!, data);
  return { data, counts };
}

/**
 * The program may have freed or transferred `out` during the call. That has no views, but the call
 * has succeeded on every rank, so it resolves to `out` itself, as the other collectives do.
 */
function startOf(out: AnyArray, length: number) {
  try {
    return out.subarray(0, length);
  } catch {
    return out;
  }
}

/** This rank's piece of an even division, in which the first ranks get the remainder. */
export function shard({ rank, size }: CommunicatorState, length: unknown) {
  const total = integerIn('length', length, 0);
  const [each, remainder] = [Math.floor(total / size), total % size];
  const counts = Array.from({ length: size }, (_, peer) => each + (peer < remainder ? 1 : 0));
  const begin = rank * each + Math.min(rank, remainder);
  return { begin, end: begin + counts[rank]!, counts };
}

function checkData(state: CommunicatorState, data: unknown, options: CallOptions): DType {
  return applyDTypeOptionToData(checkArray(state, 'data', data), options.dtype);
}

function sumOf({ size }: CommunicatorState, counts: Float64Array): number {
  if (counts.length === size) return counts.reduce((total, count) => total + count, 0);
  throw invalidArgument('counts.length', `the job's size, ${size}`, counts.length);
}

/** Checks that `counts` cut up all of `data`, and returns them. */
function checkDivision(
  state: CommunicatorState,
  counts: Float64Array,
  data: AnyArray,
): Float64Array {
  const total = sumOf(state, counts);
  if (total === lengthOf(data)) return counts;
  const message = `counts add up to ${total}, but data has ${lengthOf(data)} elements`;
  throw new CollectiveError('ERR_INVALID_ARGUMENT', message);
}

/** Returns the length of all the pieces together, where `data` is this rank's. */
function totalLength(state: CommunicatorState, { counts }: CallOptions, data: AnyArray): number {
  if (!counts) return lengthOf(data) * state.size;
  const total = integerIn('The sum of counts', sumOf(state, counts), 0, 2 ** 50);
  if (counts[state.rank] === lengthOf(data)) return total;
  const message = `counts[${state.rank}] is ${counts[state.rank]}, but this rank's data has ${lengthOf(data)} elements`;
  throw new CollectiveError('ERR_INVALID_ARGUMENT', message);
}

function outOrNew(
  state: CommunicatorState,
  options: CallOptions,
  data: AnyArray,
  dtype: DType,
  length: number,
): AnyArray {
  if (options.out === undefined) return newLike(data, length);
  const given = isAnyArray(options.out) ? lengthOf(options.out as AnyArray) : 0;
  // The likeliest cause is a `shard` whose counts were not passed on.
  if (given % state.size !== 0 && !options.counts && options.kind!.options.includes('counts')) {
    const message = `out must hold ${length} elements of ${dtype}, but has ${given}. For pieces of different lengths, pass counts`;
    throw new CollectiveError('ERR_INVALID_ARGUMENT', message);
  }
  return checkArrayOption(state, options, 'out', dtype, length);
}

function newLike(data: AnyArray, length: number): AnyArray {
  if (!DeviceArrayImpl.is(data)) return newArrayLike(data, length);
  const device = DeviceArrayImpl.deviceOf(data);
  return device.alloc(DeviceArrayImpl.dtypeOf(data), length) as DeviceArrayImpl;
}
