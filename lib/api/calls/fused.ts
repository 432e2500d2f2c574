// Starts an allreduce, a reduce or a broadcast of many arrays as one call: those of a list, or those
// of a record together with its numbers.
import {
  applyDTypeOption,
  checkArray,
  checkOp,
  checkReducible,
  checkRoot,
  isScalar,
  lengthOf,
  operandOf,
  readList,
  type AnyArray,
  type CallContext,
} from '../arguments.js';
import { detailsOfList } from '../call-observer.js';
import { unsupportedOption, type CallOptions } from '../read-options.js';
import { RecordSnapshot } from '../record.js';
import type { RecordLayout } from '../record-layout.js';
import { Pending, type CommunicatorState } from '../state.js';
import type { Operand } from '../../addon/index.js';
import { CollectiveType, packArgs } from '../../addon/packed-args.js';
import { dtypeCode } from '../../common/dtypes.js';

/**
 * The addon reads arguments much faster than the elements of an Array, so a list is spread into
 * arguments. The stack limits how many there can be, so a list longer than this is passed whole.
 */
const MAX_SPREAD_ARGUMENTS = 4096;

/**
 * The arrays that each list or record held when an async call last took it. They are known to have
 * a fixed size, so passing the same one again skips that check.
 */
const lastAccepted = new WeakMap<object, Operand[]>();

interface FusedCall {
  data: object;
  arrays: unknown[];
  layout?: RecordLayout;
  /** Gives the call's result, once it has finished. */
  result: () => unknown;
}

export function startList(
  state: CommunicatorState,
  type: CollectiveType,
  data: unknown[],
  options: CallOptions,
): unknown {
  const arrays = readList(data);
  if (isScalar(arrays[0])) checkArray(state, 'data', data);
  return startFused(state, type, { data, arrays, result: () => data }, options);
}

export function startRecord(
  state: CommunicatorState,
  type: CollectiveType,
  data: object,
  options: CallOptions,
): unknown {
  return startFused(state, type, { data, ...RecordSnapshot.of(data).flatten() }, options);
}

function startFused(
  state: CommunicatorState,
  type: CollectiveType,
  { data, arrays, layout, result }: FusedCall,
  options: CallOptions,
): unknown {
  if (options.out !== undefined)
    throw unsupportedOption(options, layout ? 'a record' : 'a list', ['out']);
  const op = type === CollectiveType.broadcast ? undefined : checkOp(options.op);
  const root = type === CollectiveType.allreduce ? 0 : checkRoot(options, state.size);
  const check = (context: CallContext, name: string, array: unknown) => {
    const own = op ? checkReducible(context, name, array) : checkArray(context, name, array);
    const dtype = applyDTypeOption(own, options.dtype);
    if (op) checkOp(op, dtype, name);
    return dtype;
  };

  const dtypes = new Uint8Array(arrays.length);
  const operands = new Array<Operand>(dtypes.length);
  const accepted = lastAccepted.get(data);
  const anySize: CallContext = { device: state.device, blocking: true };
  for (let index = 0; index < dtypes.length; index++) {
    const array = arrays[index] as AnyArray;
    const context = accepted?.[index] === array ? anySize : state;
    try {
      dtypes[index] = dtypeCode(check(context, '', array));
    } catch {
      // There may be hundreds of arrays, so a name is built only to repeat a check that has failed.
      check(context, layout?.nameOf(index) ?? `data[${index}]`, array);
    }
    operands[index] = operandOf(array);
  }
  if (!state.blocking) lastAccepted.set(data, operands);

  const packed = packArgs(type, op, undefined, root) | state.beforeCollective(type, options);
  const spread: Operand[] | [Operand[]] =
    operands.length > MAX_SPREAD_ARGUMENTS ? [operands] : operands;
  const { native, handle } = state;
  const id = native.callList(handle, packed, dtypes, options.name, layout?.handle, ...spread);
  state.observer?.afterCall(type, detailsOfList(op, dtypes, (arrays as AnyArray[]).map(lengthOf)));
  const hasResult = type !== CollectiveType.reduce || state.rank === root;
  // The closure holds `operands` too, so the arrays stay alive even if the program edits its list.
  const held = { result, operands };
  const finish = () => (hasResult ? held.result() : undefined);
  return id === undefined ? finish() : new Pending(id, finish);
}
