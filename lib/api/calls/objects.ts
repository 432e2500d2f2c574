// Starts the collectives on JavaScript values, which travel in V8's structured clone format.
import type * as V8 from 'node:v8';
import { checkOptions, checkRoot, type CheckedOptions } from '../arguments.js';
import { Pending, type CommunicatorState } from '../state.js';
import { CollectiveType, packArgs } from '../../addon/packed-args.js';
import { CollectiveError, messageOf } from '../../common/errors.js';

const MIB = 2 ** 20;
const MAX_OBJECT_BYTES = 64 * MIB;

// node:v8 is loaded on first use, because it takes milliseconds and most programs never need it.
// eslint-disable-next-line @typescript-eslint/no-require-imports
const v8 = () => require('node:v8') as typeof V8;

export function broadcastObject(
  state: CommunicatorState,
  value: unknown,
  options: unknown,
): Pending<unknown> {
  const checked = checkOptions(options);
  const root = checkRoot(checked, state.size);
  const bytes = state.rank === root ? serialise(value) : undefined;
  const id = startObjectCall(state, CollectiveType.broadcastObject, root, bytes, checked);
  return new Pending(id, (received) => deserialise((received as [Buffer])[0]));
}

export function allgatherObject(
  state: CommunicatorState,
  value: unknown,
  options: unknown,
): Pending<unknown> {
  const checked = checkOptions(options);
  const id = startObjectCall(state, CollectiveType.allgatherObject, 0, serialise(value), checked);
  return new Pending(id, (received) => (received as Buffer[]).map(deserialise));
}

function startObjectCall(
  state: CommunicatorState,
  type: CollectiveType,
  root: number,
  bytes: Buffer | undefined,
  { name }: CheckedOptions,
): number {
  const packed = packArgs(type, 'sum', 'uint8', root) | state.beforeCollective(type);
  const id = state.native.callObject(state.handle, packed, bytes, name);
  state.observer?.afterCall(type, {});
  return id;
}

function serialise(value: unknown): Buffer {
  requireWithinLimit(sizeLowerBound(value, 2));
  const serializer = new (v8().Serializer)();
  serializer.writeHeader();
  try {
    serializer.writeValue(value);
  } catch (cause) {
    throw new CollectiveError(
      'ERR_INVALID_ARGUMENT',
      `value cannot be cloned: ${messageOf(cause)} Pass data that structuredClone() takes`,
      { cause },
    );
  }
  const bytes = serializer.releaseBuffer();
  requireWithinLimit(bytes.length);
  return bytes;
}

/**
 * Quickly finds a lower bound on a value's size, so that a huge one is refused before it is copied.
 */
function sizeLowerBound(value: unknown, depth: number): number {
  if (typeof value === 'string') return value.length;
  if (ArrayBuffer.isView(value)) return value.buffer.byteLength;
  if (value instanceof ArrayBuffer) return value.byteLength;
  if (typeof value !== 'object' || value === null || depth === 0) return 0;
  // Reading descriptors avoids running getters, which the serializer is going to run.
  const members = Array.isArray(value)
    ? (value.slice(0, 100) as unknown[])
    : Object.values(Object.getOwnPropertyDescriptors(value)).map(
        (it) => it.enumerable && (it.value as unknown),
      );
  return members.reduce<number>((most, it) => Math.max(most, sizeLowerBound(it, depth - 1)), 0);
}

function requireWithinLimit(bytes: number): void {
  if (bytes <= MAX_OBJECT_BYTES) return;
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `value takes at least ${Math.ceil(bytes / MIB)} MiB, and the limit for an object is ` +
      `${MAX_OBJECT_BYTES / MIB} MiB. Move large arrays with broadcast or allgather`,
  );
}

function deserialise(bytes: Buffer): unknown {
  const deserializer = new (v8().Deserializer)(bytes);
  try {
    deserializer.readHeader();
    return deserializer.readValue();
  } catch (cause) {
    const message = `Another rank's value cannot be read. Run one version of Node on all ranks`;
    throw new CollectiveError('ERR_MISMATCH', message, { cause });
  }
}
