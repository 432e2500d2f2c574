// Reads a call's options once, when the call is made, and refuses those that it cannot ignore.
import { DeviceArrayImpl } from './device.js';
import { CollectiveType } from '../addon/packed-args.js';
import { CollectiveError, invalidArgument, isOptionsObject, refusalOf } from '../common/errors.js';

const OPTIONS_OF = {
  allreduce: ['op', 'out', 'dtype', 'name'],
  reduce: ['op', 'root', 'out', 'dtype', 'name'],
  reduceScatter: ['op', 'out', 'dtype', 'name'],
  broadcast: ['root', 'dtype', 'name'],
  allgather: ['out', 'dtype', 'name'],
  gather: ['root', 'out', 'dtype', 'name'],
  scatter: ['root', 'source', 'dtype', 'name'],
  alltoall: ['out', 'dtype', 'name'],
  barrier: ['name'],
  send: ['to', 'dtype', 'name'],
  recv: ['from', 'dtype', 'name'],
  broadcastObject: ['root', 'name'],
  allgatherObject: ['name'],
  split: ['color', 'key', 'name'],
} satisfies Record<keyof typeof CollectiveType, (keyof CallOptions)[]>;

const KNOWN_KEYS: readonly string[] = [...new Set(Object.values(OPTIONS_OF).flat())];
const MAX_NAME_LENGTH = 1024;

/** A call's options as they were when it was made. Only `name` has had its value checked. */
export class CallOptions {
  op: unknown;
  out: unknown;
  root: unknown;
  source: unknown;
  to: unknown;
  from: unknown;
  color: unknown;
  key: unknown;
  dtype: unknown;
  name: string | undefined;
  /** Whether `color` was given at all, since `undefined` is one of its values. */
  hasColor = false;
  #refusal: CollectiveError | undefined;

  /**
   * This never throws. A call that is to be refused must still take its turn, which may be later
   * than this, and a send needs its peer for that.
   */
  static read(type: CollectiveType, given: unknown): CallOptions {
    if (given === undefined) return NO_OPTIONS;
    if (typeof given === 'object' && given !== null && #refusal in given) return given;
    const options = new CallOptions();
    try {
      options.#copy(type, given);
      options.#refuseMisleading(type);
    } catch (thrown) {
      options.refuse(thrown);
    }
    return options;
  }

  refuse(thrown: unknown): void {
    this.#refusal ??= refusalOf(thrown);
  }

  throwIfRefused(): void {
    if (this.#refusal) throw this.#refusal;
  }

  #copy(type: CollectiveType, given: unknown): void {
    if (!isOptionsObject(given) || DeviceArrayImpl.is(given)) {
      throw invalidArgument('options', `an object such as { ${keysOf(type)[0]} }`, given);
    }
    this.to = given.to;
    this.from = given.from;
    for (const key in given) {
      if (!KNOWN_KEYS.includes(key)) throw notAnOption(type, key);
    }
    this.op = given.op;
    this.out = given.out;
    this.root = given.root;
    this.source = given.source;
    this.dtype = given.dtype;
    if (type === CollectiveType.split) {
      this.hasColor = 'color' in given;
      this.color = given.color;
      this.key = given.key;
    }
    const { name } = given;
    if (name !== undefined && (typeof name !== 'string' || name.length > MAX_NAME_LENGTH)) {
      throw invalidArgument('name', `a string of at most ${MAX_NAME_LENGTH} characters`, name);
    }
    this.name = name;
  }

  /**
   * One object may serve several calls, so an option of another call is ignored, unless that would
   * give a result other than the one asked for. That is so for an array, and for a rank that can
   * only be meant as the root.
   */
  #refuseMisleading(type: CollectiveType): void {
    if (this.out !== undefined && !keysOf(type).includes('out')) throw notAnOption(type, 'out');
    if (this.source !== undefined && type !== CollectiveType.scatter)
      throw notAnOption(type, 'source');
    if (this.root !== undefined || (this.to === undefined && this.from === undefined)) return;
    if (!keysOf(type).includes('root')) return;
    const key = type === CollectiveType.reduce || type === CollectiveType.gather ? 'to' : 'from';
    if (this[key] !== undefined && this[key] !== 0) throw notAnOption(type, key);
  }
}

const NO_OPTIONS = new CallOptions();

function keysOf(type: CollectiveType): readonly string[] {
  return OPTIONS_OF[CollectiveType[type] as keyof typeof CollectiveType];
}

function notAnOption(type: CollectiveType, key: string): CollectiveError {
  return unsupportedOption(CollectiveType[type], key, keysOf(type));
}

export function unsupportedOption(
  call: string,
  key: string,
  keys: readonly string[],
): CollectiveError {
  const message = `${call} takes no option ${JSON.stringify(key.slice(0, 80))}. Its options are: ${keys.join(', ')}`;
  return new CollectiveError('ERR_INVALID_ARGUMENT', message);
}
