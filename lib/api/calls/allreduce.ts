// Allreduce's three forms: an array, a scalar and a fused list.
import { dtypeCode, Operation, wordOf, type Operand } from '../../addon/index.js';
import {
  checkOp,
  checkOptions,
  checkReducible,
  notTaken,
  operandOf,
  relabel,
  type AnyArray,
  type Context,
} from '../arguments.js';
import { Pending, type Channel } from '../state.js';
import { DTYPES } from '../../common/dtypes.js';
import { invalidArgument } from '../../common/errors.js';
import { allreduceArray, start } from './arrays.js';

export function allreduce(channel: Channel, data: unknown, options: unknown): unknown {
  if (typeof data === 'number' || typeof data === 'bigint') return scalar(channel, data, options);
  return Array.isArray(data)
    ? list(channel, data, options)
    : allreduceArray(channel, data, options);
}

const MOST_ARGUMENTS = 4096;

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

/** The arrays that each list held when an async call last took it, which have a fixed size. */
const lastTaken = new WeakMap<unknown[], Operand[]>();

function list(channel: Channel, data: unknown[], options: unknown): unknown {
  const given = checkOptions(options);
  if (typeof data[0] === 'number' || typeof data[0] === 'bigint')
    checkReducible(channel, 'data', data);
  const op = checkOp(given.op);
  const dtypes = new Uint8Array(data.length);
  const operands = new Array<Operand>(dtypes.length);
  const taken = lastTaken.get(data);
  const anySize: Context = { card: channel.card, blocking: true };
  let count = 0;
  for (let index = 0; index < dtypes.length; index++) {
    const array = data[index] as AnyArray;
    const context = taken?.[index] === array ? anySize : channel;
    const dtype = relabel(checkElement(context, array, index), given.dtype);
    if (op === 'avg') checkOp(op, dtype);
    dtypes[index] = dtypeCode(dtype);
    operands[index] = operandOf(array);
    count += array.length;
  }

  if (!channel.blocking) lastTaken.set(data, operands);

  const word = wordOf(Operation.allreduce, op) | channel.enter(Operation.allreduce);
  const spread: Operand[] | [Operand[]] = operands.length > MOST_ARGUMENTS ? [operands] : operands;
  const id = channel.native.callList(channel.handle, word, dtypes, given.name, ...spread);
  channel.witness?.record(Operation.allreduce, {
    op,
    dtype: new Set(dtypes).size === 1 ? DTYPES[dtypes[0]!] : undefined,
    count,
  });
  const held = { data, operands };
  return id === undefined ? data : new Pending(id, () => held.data);
}

/** Hundreds of arrays come at once, so an array's place is put in words only if it is refused. */
function checkElement(context: Context, array: unknown, index: number) {
  try {
    return checkReducible(context, '', array);
  } catch {
    return checkReducible(context, `data[${index}]`, array);
  }
}
