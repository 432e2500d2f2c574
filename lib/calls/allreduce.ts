// Allreduce's three forms: an array, a scalar and a fused list.
import { dtypeCode, Operation, wordOf } from '../addon.js';
import {
  checkOp,
  checkOptions,
  checkReducible,
  notTaken,
  operandOf,
  relabel,
  type AnyArray,
} from '../arguments.js';
import { Pending, type Channel } from '../channel.js';
import { DTYPES } from '../dtypes.js';
import { invalidArgument } from '../errors.js';
import { allreduceArray, start } from './arrays.js';

export function allreduce(channel: Channel, data: unknown, options: unknown): unknown {
  if (typeof data === 'number' || typeof data === 'bigint') return scalar(channel, data, options);
  return Array.isArray(data)
    ? list(channel, data, options)
    : allreduceArray(channel, data, options);
}

type Cell = Float64Array | BigInt64Array;

/** Reused by calls that finish at once. One that does not keeps its cell. */
const spare: { float64?: Cell; int64?: Cell } = {};

function scalar(channel: Channel, value: number | bigint, options: unknown): unknown {
  const given = checkOptions(options);
  if (given.dtype !== undefined) throw notTaken('dtype');
  const isNumber = typeof value === 'number';
  if (!isNumber && BigInt.asIntN(64, value) !== value) {
    throw invalidArgument('data', 'a bigint that fits in int64', value);
  }
  const dtype = isNumber ? 'float64' : 'int64';
  const op = checkOp(given.op, dtype);
  const cell = (spare[dtype] ??= isNumber ? new Float64Array(1) : new BigInt64Array(1));
  cell[0] = value;
  const result = start(channel, Operation.allreduce, op, dtype, 0, cell, cell, given);
  if (!(result instanceof Pending)) return cell[0];
  spare[dtype] = undefined;
  return pendingScalar(result, cell);
}

function pendingScalar({ source }: Pending<unknown>, cell: Cell): Pending<unknown> {
  return new Pending(source, () => cell[0]);
}

function list(channel: Channel, data: unknown[], options: unknown): unknown {
  const given = checkOptions(options);
  if (typeof data[0] === 'number' || typeof data[0] === 'bigint')
    checkReducible(channel, 'data', data);
  const op = checkOp(given.op);
  const arrays = Array.from(data) as AnyArray[];
  const dtypes = new Uint8Array(arrays.length);
  const operands = arrays.map((array, index) => {
    const dtype = relabel(checkElement(channel, array, index), given.dtype);
    if (op === 'avg') checkOp(op, dtype);
    dtypes[index] = dtypeCode(dtype);
    return operandOf(array);
  });

  const word = wordOf(Operation.allreduce, op) | channel.enter(Operation.allreduce);
  const id = channel.native.callList(channel.handle, word, operands, dtypes, given.name);
  channel.witness?.record(Operation.allreduce, {
    op,
    dtype: new Set(dtypes).size === 1 ? DTYPES[dtypes[0]!] : undefined,
    count: arrays.reduce((count, array) => count + array.length, 0),
  });
  const held = { data, operands };
  return id === undefined ? data : new Pending(id, () => held.data);
}

/** Hundreds of arrays come at once, so an array's place is put in words only if it is refused. */
function checkElement(channel: Channel, array: unknown, index: number) {
  try {
    return checkReducible(channel, '', array);
  } catch {
    return checkReducible(channel, `data[${index}]`, array);
  }
}
