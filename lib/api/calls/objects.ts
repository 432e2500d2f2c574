// Starts the collectives on JavaScript values.
import { checkRoot } from '../arguments.js';
import { deserialise, SerialisedValue } from '../clone.js';
import type { CallOptions } from '../read-options.js';
import { Pending, type CommunicatorState } from '../state.js';
import { CollectiveType, packArgs } from '../../addon/packed-args.js';

export function broadcastObject(
  state: CommunicatorState,
  value: unknown,
  options: CallOptions,
): Pending<unknown> {
  const root = checkRoot(options, state.size);
  const bytes = state.rank === root ? SerialisedValue.bytesOf(value) : undefined;
  const id = startObjectCall(state, CollectiveType.broadcastObject, root, bytes, options);
  return new Pending(id, (received) => deserialise((received as [Buffer])[0], root));
}

export function allgatherObject(
  state: CommunicatorState,
  value: unknown,
  options: CallOptions,
): Pending<unknown> {
  const id = startObjectCall(
    state,
    CollectiveType.allgatherObject,
    0,
    SerialisedValue.bytesOf(value),
    options,
  );
  return new Pending(id, (received) => (received as Buffer[]).map(deserialise));
}

function startObjectCall(
  state: CommunicatorState,
  type: CollectiveType,
  root: number,
  bytes: Buffer | undefined,
  options: CallOptions,
): number {
  const packed = packArgs(type, 'sum', 'uint8', root) | state.beforeCollective(type, options);
  const id = state.native.callObject(state.handle, packed, bytes, options.name);
  state.observer?.afterCall(type, {});
  return id;
}
