// Starts an allreduce in any of its three forms: an array, a scalar, or a list of arrays that is
// reduced as one fused call.
import {
  checkOp,
  checkReducible,
  lengthOf,
  operandOf,
  applyDTypeOption,
  type AnyArray,
  type CallContext,
} from '../arguments.js';
import { DeviceArrayImpl } from '../device.js';
import { unsupportedOption, type CallOptions } from '../read-options.js';
import { Pending, type CommunicatorState } from '../state.js';
import { allreduceArray, startCollective } from './arrays.js';
import type { Operand } from '../../addon/index.js';
import { CollectiveType, packArgs } from '../../addon/packed-args.js';
import { dtypeCode } from '../../common/dtypes.js';
import { invalidArgument } from '../../common/errors.js';

export function allreduce(state: CommunicatorState, data: unknown, options: CallOptions): unknown {
  if (typeof data === 'number' || typeof data === 'bigint')
    return allreduceScalar(state, data, options);
  return Array.isArray(data)
    ? allreduceList(state, data, options)
    : allreduceArray(state, data, options);
}

/**
 * The addon reads arguments much faster than the elements of an Array, so a list is spread into
 * arguments. The stack limits how many there can be, so a list longer than this is passed whole.
 */
const MAX_SPREAD_ARGUMENTS = 4096;

type ScalarBuffer = Float64Array | BigInt64Array;

/**
 * One-element arrays that scalar calls reuse. A call that continues in the background keeps its
 * array, and the next call makes a new one.
 */
const scalarBuffers: { float64?: ScalarBuffer; int64?: ScalarBuffer } = {};

function allreduceScalar(
  state: CommunicatorState,
  value: number | bigint,
  options: CallOptions,
): unknown {
  if (options.out !== undefined || options.dtype !== undefined) {
    const key = options.out === undefined ? 'dtype' : 'out';
    throw unsupportedOption('allreduce of a scalar', key, ['op', 'name']);
  }
  const isNumber = typeof value === 'number';
  if (!isNumber && BigInt.asIntN(64, value) !== value) {
    throw invalidArgument('data', 'a bigint that fits in int64', value);
  }
  const dtype = isNumber ? 'float64' : 'int64';
  const op = checkOp(options.op, dtype);
  const buffer = (scalarBuffers[dtype] ??= isNumber ? new Float64Array(1) : new BigInt64Array(1));
  buffer[0] = value;
  const result = startCollective(
    state,
    CollectiveType.allreduce,
    op,
    dtype,
    0,
    buffer,
    buffer,
    options,
  );
  if (!(result instanceof Pending)) return buffer[0];
  scalarBuffers[dtype] = undefined;
  return pendingScalar(result, buffer);
}

function pendingScalar({ source }: Pending<unknown>, buffer: ScalarBuffer): Pending<unknown> {
  return new Pending(source, () => buffer[0]);
}

/**
 * The arrays that each list held when an async call last took it. They are known to have a fixed
 * size, so passing the same list again skips that check.
 */
const lastAccepted = new WeakMap<unknown[], Operand[]>();

/** Reads each element of a list once. It stops after one that is no array, and so will be refused. */
export function readList(list: unknown[]): unknown[] {
  const elements = [];
  for (let index = 0, { length } = list; index < length; index++) {
    const element = list[index];
    elements.push(element);
    if (!ArrayBuffer.isView(element) && !DeviceArrayImpl.is(element)) break;
  }
  return elements;
}

function allreduceList(state: CommunicatorState, data: unknown[], options: CallOptions): unknown {
  if (options.out !== undefined)
    throw unsupportedOption('allreduce of a list', 'out', ['op', 'dtype', 'name']);
  const arrays = readList(data);
  if (typeof arrays[0] === 'number' || typeof arrays[0] === 'bigint')
    checkReducible(state, 'data', data);
  const op = checkOp(options.op);
  const dtypes = new Uint8Array(arrays.length);
  const operands = new Array<Operand>(dtypes.length);
  const accepted = lastAccepted.get(data);
  const anySize: CallContext = { device: state.device, blocking: true };
  for (let index = 0; index < dtypes.length; index++) {
    const array = arrays[index] as AnyArray;
    const context = accepted?.[index] === array ? anySize : state;
    const dtype = applyDTypeOption(checkElement(context, array, index), options.dtype);
    if (op === 'avg') checkOp(op, dtype);
    dtypes[index] = dtypeCode(dtype);
    operands[index] = operandOf(array);
  }

  if (!state.blocking) lastAccepted.set(data, operands);

  const packed =
    packArgs(CollectiveType.allreduce, op) |
    state.beforeCollective(CollectiveType.allreduce, options);
  const spread: Operand[] | [Operand[]] =
    operands.length > MAX_SPREAD_ARGUMENTS ? [operands] : operands;
  const id = state.native.callList(state.handle, packed, dtypes, options.name, ...spread);
  state.observer?.afterListCall(op, dtypes, (arrays as AnyArray[]).map(lengthOf));
  // The closure holds `operands` too, so the arrays stay alive even if the program edits its list.
  const held = { data, operands };
  return id === undefined ? data : new Pending(id, () => held.data);
}

/**
 * Checks one array of a list. A list may hold hundreds, so the name `data[index]` is built only
 * after a check has failed, and the check is then repeated to throw with that name.
 */
function checkElement(context: CallContext, array: unknown, index: number) {
  try {
    return checkReducible(context, '', array);
  } catch {
    return checkReducible(context, `data[${index}]`, array);
  }
}
