// The collectives on one array.
import { IN_PLACE, Operation, wordOf } from '../../addon/index.js';
import {
  checkArray,
  checkOp,
  checkOptions,
  checkReducible,
  checkRoot,
  operandOf,
  pieceOf,
  relabel,
  relabelData,
  requireShape,
  type AnyArray,
  type Given,
} from '../arguments.js';
import { newArrayLike } from '../host-arrays.js';
import { Pending, type Channel } from '../state.js';
import { CardArray } from '../device.js';
import type { DType, Op } from '../../common/dtypes.js';

type Result = AnyArray | undefined | Pending<AnyArray | undefined>;

export function allreduceArray(channel: Channel, data: unknown, options: unknown): Result {
  const given = checkOptions(options, 'out');
  const dtype = relabelData(checkReducible(channel, 'data', data), given.dtype);
  const input = data as AnyArray;
  const output = outOrData(channel, given, input, dtype);
  return start(
    channel,
    Operation.allreduce,
    checkOp(given.op, dtype),
    dtype,
    0,
    input,
    output,
    given,
  );
}

export function reduce(channel: Channel, data: unknown, options: unknown): Result {
  const given = checkOptions(options, 'out');
  const dtype = relabelData(checkReducible(channel, 'data', data), given.dtype);
  const input = data as AnyArray;
  const root = checkRoot(given, channel.size);
  const output = channel.rank === root ? outOrData(channel, given, input, dtype) : undefined;
  return start(
    channel,
    Operation.reduce,
    checkOp(given.op, dtype),
    dtype,
    root,
    input,
    output,
    given,
  );
}

export function reduceScatter(channel: Channel, data: unknown, options: unknown): Result {
  const given = checkOptions(options, 'out');
  const dtype = relabelData(checkReducible(channel, 'data', data), given.dtype);
  const input = data as AnyArray;
  const op = checkOp(given.op, dtype);
  const length = pieceOf(input, channel.size);
  const output =
    given.out === undefined ? newLike(input, length) : reducedOut(channel, given, dtype, length);
  return start(channel, Operation.reduceScatter, op, dtype, 0, input, output, given);
}

export function broadcast(channel: Channel, data: unknown, options: unknown): Result {
  const given = checkOptions(options);
  const dtype = relabelData(checkArray(channel, 'data', data), given.dtype);
  const array = data as AnyArray;
  const root = checkRoot(given, channel.size);
  return start(channel, Operation.broadcast, undefined, dtype, root, array, array, given);
}

export function allgather(channel: Channel, data: unknown, options: unknown): Result {
  const given = checkOptions(options, 'out');
  const dtype = relabelData(checkArray(channel, 'data', data), given.dtype);
  const input = data as AnyArray;
  const output = outOrNew(channel, given, input, dtype, input.length * channel.size);
  return start(channel, Operation.allgather, undefined, dtype, 0, input, output, given);
}

export function gather(channel: Channel, data: unknown, options: unknown): Result {
  const given = checkOptions(options, 'out');
  const dtype = relabelData(checkArray(channel, 'data', data), given.dtype);
  const input = data as AnyArray;
  const root = checkRoot(given, channel.size);
  const length = input.length * channel.size;
  const output = channel.rank === root ? outOrNew(channel, given, input, dtype, length) : undefined;
  return start(channel, Operation.gather, undefined, dtype, root, input, output, given);
}

export function scatter(channel: Channel, data: unknown, options: unknown): Result {
  const given = checkOptions(options, 'source');
  const dtype = relabelData(checkArray(channel, 'data', data), given.dtype);
  const output = data as AnyArray;
  const root = checkRoot(given, channel.size);
  const length = output.length * channel.size;
  const input = channel.rank === root ? second(channel, given, 'source', dtype, length) : undefined;
  return start(channel, Operation.scatter, undefined, dtype, root, input, output, given);
}

export function alltoall(channel: Channel, data: unknown, options: unknown): Result {
  const given = checkOptions(options, 'out');
  const dtype = relabelData(checkArray(channel, 'data', data), given.dtype);
  const input = data as AnyArray;
  const output = outOrNew(
    channel,
    given,
    input,
    dtype,
    pieceOf(input, channel.size) * channel.size,
  );
  return start(channel, Operation.alltoall, undefined, dtype, 0, input, output, given);
}

export function barrier(channel: Channel, _data: unknown, options: unknown): Result {
  const given = checkOptions(options);
  return start(channel, Operation.barrier, undefined, undefined, 0, undefined, undefined, given);
}

/** The array that an option gives, checked against `data`. */
function second(
  channel: Channel,
  given: Given,
  name: 'out' | 'source',
  dtype: DType,
  length: number,
): AnyArray {
  const array = given[name];
  const own = relabel(checkArray(channel, name, array), given.dtype);
  requireShape(name, array as AnyArray, own, dtype, length);
  return array as AnyArray;
}

function reducedOut(channel: Channel, given: Given, dtype: DType, length: number): AnyArray {
  if (dtype === 'uint8') checkReducible(channel, 'out', given.out);
  return second(channel, given, 'out', dtype, length);
}

function outOrData(channel: Channel, given: Given, data: AnyArray, dtype: DType): AnyArray {
  return given.out === undefined ? data : reducedOut(channel, given, dtype, data.length);
}

function outOrNew(
  channel: Channel,
  given: Given,
  data: AnyArray,
  dtype: DType,
  length: number,
): AnyArray {
  return given.out === undefined
    ? newLike(data, length)
    : second(channel, given, 'out', dtype, length);
}

function newLike(data: AnyArray, length: number): AnyArray {
  if (!CardArray.is(data)) return newArrayLike(data, length);
  return CardArray.cardOf(data).alloc(data.dtype, length) as CardArray;
}

/** Resolves to `output`. Its arguments are loose so that a short call allocates nothing. */
export function start(
  channel: Channel,
  operation: Operation,
  op: Op | undefined,
  dtype: DType | undefined,
  root: number,
  input: AnyArray | undefined,
  output: AnyArray | undefined,
  { name }: Given,
): Result {
  const { native, handle } = channel;
  const inPlace = input === output;
  const word =
    wordOf(operation, op, dtype, root) | channel.enter(operation) | (inPlace ? IN_PLACE : 0);
  const from = input && operandOf(input);
  const to = inPlace ? undefined : output && operandOf(output);
  const id =
    name === undefined
      ? native.call(handle, word, from, to)
      : native.call(handle, word, from, to, name);
  channel.witness?.record(operation, {
    op,
    dtype,
    count: (operation === Operation.scatter ? output : input)?.length,
  });
  return id === undefined ? output : pending(id, [input, output]);
}

// A closure in `start` would cost an allocation on every call, pending or not.
function pending(id: number, arrays: [AnyArray | undefined, AnyArray | undefined]): Result {
  return new Pending(id, () => arrays[1]);
}
