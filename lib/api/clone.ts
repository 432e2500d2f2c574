// Turns JavaScript values into bytes and back, in the runtime's structured clone format.
import type * as V8 from 'node:v8';
import { types } from 'node:util';
import { bufferBytesOf } from './host-arrays.js';
import { CollectiveError, describeRanks, messageOf, refusalOf } from '../common/errors.js';

const MIB = 2 ** 20;
const MAX_OBJECT_BYTES = 64 * MIB;

// node:v8 is loaded on first use, because it takes milliseconds and most programs never need it.
// eslint-disable-next-line @typescript-eslint/no-require-imports
const v8 = () => require('node:v8') as typeof V8;

/** A value as it was when its call was made. A call that has to wait for the join takes this. */
export class SerialisedValue {
  readonly #result: Buffer | CollectiveError;

  constructor(value: unknown) {
    try {
      this.#result = serialise(value);
    } catch (thrown) {
      this.#result = refusalOf(thrown);
    }
  }

  static bytesOf(value: unknown): Buffer {
    if (typeof value !== 'object' || value === null || !(#result in value)) return serialise(value);
    if (Buffer.isBuffer(value.#result)) return value.#result;
    throw value.#result;
  }
}

// Node's v8.serialize differs from structuredClone, in that it parts typed arrays from their
// buffers. Bun's does not, and Bun has no Serializer.
function write(value: unknown): Buffer {
  if (process.versions.bun) return v8().serialize(value);
  const serializer = new (v8().Serializer)();
  serializer.writeHeader();
  serializer.writeValue(value);
  return serializer.releaseBuffer();
}

function read(bytes: Buffer): unknown {
  if (process.versions.bun) return v8().deserialize(bytes);
  const deserializer = new (v8().Deserializer)(bytes);
  deserializer.readHeader();
  return deserializer.readValue();
}

function serialise(value: unknown): Buffer {
  requireWithinLimit(sizeLowerBound(value, 2));
  let bytes;
  try {
    bytes = write(value);
  } catch (cause) {
    throw new CollectiveError(
      'ERR_INVALID_ARGUMENT',
      `value cannot be cloned: ${messageOf(cause).replace(/\.$/, '')}. Pass data that structuredClone() takes`,
      { cause },
    );
  }

  requireWithinLimit(bytes.length);
  return bytes;
}

/**
 * Quickly finds a lower bound on a value's size, so that a huge one is refused before it is copied.
 */
function sizeLowerBound(value: unknown, depth: number): number {
  if (typeof value === 'string') return value.length;
  if (ArrayBuffer.isView(value) || types.isArrayBuffer(value)) return bufferBytesOf(value);
  if (typeof value !== 'object' || value === null || depth === 0 || types.isProxy(value)) return 0;
  // Reading descriptors avoids running getters, which the serializer is going to run.
  const keys = Array.isArray(value)
    ? Array(Math.min(value.length, 100)).keys()
    : Object.keys(value);
  let most = 0;
  for (const key of keys) {
    most = Math.max(
      most,
      sizeLowerBound(Object.getOwnPropertyDescriptor(value, key)?.value, depth - 1),
    );
  }
  return most;
}

function requireWithinLimit(bytes: number): void {
  if (bytes <= MAX_OBJECT_BYTES) return;
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `value takes at least ${Math.ceil(bytes / MIB)} MiB, and the limit for an object is ` +
      `${MAX_OBJECT_BYTES / MIB} MiB. Move large arrays with broadcast or allgather`,
  );
}

export function deserialise(bytes: Buffer, source: number): unknown {
  try {
    return read(bytes);
  } catch (cause) {
    const subject = `The value of ${describeRanks([source])} cannot be read`;
    // Reading a value takes more stack than writing it, so this cannot be found out beforehand.
    if (/call stack/.test(messageOf(cause))) {
      const message = `${subject}, because it is nested too deeply. Make it flatter`;
      throw new CollectiveError('ERR_INVALID_ARGUMENT', message, { ranks: [source], cause });
    }
    const message = `${subject}: ${messageOf(cause)} Check that all ranks run one version of Node`;
    throw new CollectiveError('ERR_MISMATCH', message, { ranks: [source], cause });
  }
}
