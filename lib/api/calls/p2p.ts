// Starts sends and receives. Each joins the communicator's open batch, which state.ts flushes.
import {
  checkArray,
  checkOptions,
  checkRank,
  operandOf,
  applyDTypeOptionToData,
  type AnyArray,
} from '../arguments.js';
import { DeviceArrayImpl } from '../device.js';
import { Pending, type CommunicatorState } from '../state.js';
import { CollectiveType, packArgs } from '../../addon/packed-args.js';

export function send(state: CommunicatorState, data: unknown, options: unknown): Pending<unknown> {
  return transfer(state, CollectiveType.send, data, options);
}

export function recv(state: CommunicatorState, data: unknown, options: unknown): Pending<unknown> {
  return transfer(state, CollectiveType.recv, data, options);
}

function transfer(
  state: CommunicatorState,
  type: CollectiveType,
  data: unknown,
  options: unknown,
): Pending<unknown> {
  const checked = checkOptions(options);
  const dtype = applyDTypeOptionToData(checkArray(state, 'data', data), checked.dtype);
  const array = data as AnyArray;
  const option = type === CollectiveType.send ? 'to' : 'from';
  const peer = checkRank(option, checked[option], state.size);

  state.observer?.beforeCall(type, peer);
  state.native.transfer(
    state.handle,
    packArgs(type, 'sum', dtype, peer),
    operandOf(array),
    checked.name,
  );
  const entry = state.addToBatch();
  state.observer?.afterCall(type, { dtype, count: array.length, peer });
  // A later read() or write() of this memory must flush the batch first, to stay in call order.
  if (DeviceArrayImpl.is(array)) {
    const openBatches = DeviceArrayImpl.openBatchesOf(array).add(state.flush);
    entry.batch.onFlush.push(() => openBatches.delete(state.flush));
  }
  return new Pending(entry, () => (type === CollectiveType.recv ? array : undefined));
}
