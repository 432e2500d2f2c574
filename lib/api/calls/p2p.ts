// Starts sends and receives. Each joins the communicator's open batch, which state.ts flushes.
import {
  checkArray,
  lengthOf,
  checkRank,
  operandOf,
  applyDTypeOptionToData,
  type AnyArray,
} from '../arguments.js';
import type { CallOptions } from '../read-options.js';
import { Pending, type CommunicatorState } from '../state.js';
import { BLOCKING, CollectiveType, packArgs } from '../../addon/packed-args.js';

export function send(
  state: CommunicatorState,
  data: unknown,
  options: CallOptions,
): Pending<unknown> {
  return transfer(state, CollectiveType.send, data, options);
}

export function recv(
  state: CommunicatorState,
  data: unknown,
  options: CallOptions,
): Pending<unknown> {
  return transfer(state, CollectiveType.recv, data, options);
}

function transfer(
  state: CommunicatorState,
  type: CollectiveType,
  data: unknown,
  options: CallOptions,
): Pending<unknown> {
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), options.dtype);
  const array = data as AnyArray;
  const option = type === CollectiveType.send ? 'to' : 'from';
  const peer = checkRank(option, options[option], state.size);

  state.beforeCall(type, options, peer);
  state.native.transfer(
    state.handle,
    packArgs(type, 'sum', dtype, peer) | (state.blocking ? BLOCKING : 0),
    operandOf(array),
    options.name,
  );
  const entry = state.addToBatch();
  state.observer?.afterCall(type, { dtype, count: lengthOf(array), peer });
  return new Pending(entry, () => (type === CollectiveType.recv ? array : undefined));
}
