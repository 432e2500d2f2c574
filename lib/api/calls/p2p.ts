import { Operation, wordOf } from '../../addon/index.js';
import {
  checkArray,
  checkOptions,
  checkRank,
  operandOf,
  relabelData,
  type AnyArray,
} from '../arguments.js';
import { Pending, type Channel } from '../state.js';
import { CardArray } from '../device.js';

export function send(channel: Channel, data: unknown, options: unknown): Pending<unknown> {
  return transfer(channel, Operation.send, data, options);
}

export function recv(channel: Channel, data: unknown, options: unknown): Pending<unknown> {
  return transfer(channel, Operation.recv, data, options);
}

function transfer(
  channel: Channel,
  operation: Operation,
  data: unknown,
  options: unknown,
): Pending<unknown> {
  const given = checkOptions(options);
  const dtype = relabelData(checkArray(channel, 'data', data), given.dtype);
  const array = data as AnyArray;
  const option = operation === Operation.send ? 'to' : 'from';
  const peer = checkRank(option, given[option], channel.size);

  channel.witness?.admit(operation, peer);
  channel.native.transfer(
    channel.handle,
    wordOf(operation, 'sum', dtype, peer),
    operandOf(array),
    given.name,
  );
  const place = channel.placeInBatch();
  channel.witness?.record(operation, { dtype, count: array.length, peer });
  if (CardArray.is(array)) {
    const unsent = CardArray.unsentOf(array).add(channel.flush);
    place.batch.onFlush.push(() => unsent.delete(channel.flush));
  }
  return new Pending(place, () => (operation === Operation.recv ? array : undefined));
}
