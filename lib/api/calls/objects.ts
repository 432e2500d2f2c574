import type * as V8 from 'node:v8';
import { Operation, wordOf } from '../../addon/index.js';
import { checkOptions, checkRoot, type Given } from '../arguments.js';
import { Pending, type Channel } from '../state.js';
import { CollectiveError, messageOf } from '../../common/errors.js';

const MIB = 2 ** 20;
const LARGEST_OBJECT = 64 * MIB;

// Most programs never need it, and it takes milliseconds to load.
// eslint-disable-next-line @typescript-eslint/no-require-imports
const v8 = () => require('node:v8') as typeof V8;

export function broadcastObject(
  channel: Channel,
  value: unknown,
  options: unknown,
): Pending<unknown> {
  const given = checkOptions(options);
  const root = checkRoot(given, channel.size);
  const bytes = channel.rank === root ? serialise(value) : undefined;
  const id = start(channel, Operation.broadcastObject, root, bytes, given);
  return new Pending(id, (taken) => deserialise((taken as [Buffer])[0]));
}

export function allgatherObject(
  channel: Channel,
  value: unknown,
  options: unknown,
): Pending<unknown> {
  const given = checkOptions(options);
  const id = start(channel, Operation.allgatherObject, 0, serialise(value), given);
  return new Pending(id, (taken) => (taken as Buffer[]).map(deserialise));
}

function start(
  channel: Channel,
  operation: Operation,
  root: number,
  bytes: Buffer | undefined,
  { name }: Given,
): number {
  const word = wordOf(operation, 'sum', 'uint8', root) | channel.enter(operation);
  const id = channel.native.callObject(channel.handle, word, bytes, name);
  channel.witness?.record(operation, {});
  return id;
}

function serialise(value: unknown): Buffer {
  requireWithinLimit(evidentSize(value, 2));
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

/** A lower bound that is quick to find, so that a huge array is refused before it is copied. */
function evidentSize(value: unknown, depth: number): number {
  if (typeof value === 'string') return value.length;
  if (ArrayBuffer.isView(value)) return value.buffer.byteLength;
  if (value instanceof ArrayBuffer) return value.byteLength;
  if (typeof value !== 'object' || value === null || depth === 0) return 0;
  // Descriptors, so that no getter runs twice.
  const members = Array.isArray(value)
    ? (value.slice(0, 100) as unknown[])
    : Object.values(Object.getOwnPropertyDescriptors(value)).map(
        (it) => it.enumerable && (it.value as unknown),
      );
  return members.reduce<number>((most, it) => Math.max(most, evidentSize(it, depth - 1)), 0);
}

function requireWithinLimit(bytes: number): void {
  if (bytes <= LARGEST_OBJECT) return;
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `value takes at least ${Math.ceil(bytes / MIB)} MiB, and the limit for an object is ` +
      `${LARGEST_OBJECT / MIB} MiB. Move large arrays with broadcast or allgather`,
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
