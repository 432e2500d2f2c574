// Reads a call's options once, when the call is made, and refuses those that it cannot ignore.
import { DeviceArrayImpl } from './device.js';
import { CollectiveType } from '../addon/packed-args.js';
import { checkSignal } from '../common/abort-signal.js';
import { CollectiveError, invalidArgument, isOptionsObject, refusalOf } from '../common/errors.js';
import { checkMilliseconds } from '../common/options.js';

const KNOWN_KEYS = [
  ...(['op', 'out', 'root', 'source', 'to', 'from', 'color', 'key', 'dtype'] as const),
  ...(['name', 'timeout', 'signal'] as const),
];

export type OptionName = (typeof KNOWN_KEYS)[number];

/** What this file needs of a row of calls/table.ts. */
export interface CallKind {
  name: string;
  type: CollectiveType;
  options: readonly OptionName[];
}

const MAX_NAME_LENGTH = 1024;

/** A call's options as they were when it was made. Those with a type have been checked. */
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
  timeout: number | undefined;
  signal: AbortSignal | undefined;
  /** Whether `color` was given at all, since `undefined` is one of its values. */
  hasColor = false;
  #refusal: CollectiveError | undefined;

  /**
   * This never throws. A call that is to be refused must still take its turn, which may be later
   * than this, and a send needs its peer for that.
   */
  static read(kind: CallKind, given: unknown): CallOptions {
    if (given === undefined) return NO_OPTIONS;
    if (typeof given === 'object' && given !== null && #refusal in given) return given;
    const options = new CallOptions();
    try {
      options.#copy(kind, given);
      options.#refuseMisleading(kind);
    } catch (thrown) {
      options.refuse(thrown);
    }
    return options;
  }

  refuse(thrown: unknown): void {
    this.#refusal ??= refusalOf(thrown);
  }

  refuseSignal({ name }: CallKind): void {
    const message = `${name}Sync takes no signal, which could not fire while it blocks. Pass a timeout, or use ${name}`;
    this.refuse(new CollectiveError('ERR_INVALID_ARGUMENT', message));
  }

  throwIfRefused(): void {
    if (this.#refusal) throw this.#refusal;
  }

  #copy(kind: CallKind, given: unknown): void {
    if (!isOptionsObject(given) || DeviceArrayImpl.is(given)) {
      throw invalidArgument('options', `an object such as { ${kind.options[0]} }`, given);
    }
    this.to = given.to;
    this.from = given.from;
    for (const key in given) {
      if (!KNOWN_KEYS.includes(key as OptionName)) throw notAnOption(kind, key);
    }
    this.op = given.op;
    this.out = given.out;
    this.root = given.root;
    this.source = given.source;
    this.dtype = given.dtype;
    if (kind.type === CollectiveType.split) {
      this.hasColor = 'color' in given;
      this.color = given.color;
      this.key = given.key;
    }
    const { name } = given;
    if (name !== undefined && (typeof name !== 'string' || name.length > MAX_NAME_LENGTH)) {
      throw invalidArgument('name', `a string of at most ${MAX_NAME_LENGTH} characters`, name);
    }
    this.name = name;
    const { timeout, signal } = given;
    if (timeout !== undefined) this.timeout = checkMilliseconds('timeout', timeout);
    if (signal !== undefined) this.signal = checkSignal('signal', signal);
  }

  /**
   * One object may serve several calls, so an option of another call is ignored, unless that would
   * give a result other than the one asked for. That is so for an array, and for a rank that can
   * only be meant as the root.
   */
  #refuseMisleading(kind: CallKind): void {
    if (this.out !== undefined && !kind.options.includes('out')) throw notAnOption(kind, 'out');
    if (this.source !== undefined && kind.type !== CollectiveType.scatter)
      throw notAnOption(kind, 'source');
    if (this.root !== undefined || (this.to === undefined && this.from === undefined)) return;
    if (!kind.options.includes('root')) return;
    const key =
      kind.type === CollectiveType.reduce || kind.type === CollectiveType.gather ? 'to' : 'from';
    if (this[key] !== undefined && this[key] !== 0) throw notAnOption(kind, key);
  }
}

const NO_OPTIONS = new CallOptions();

function notAnOption({ name, options }: CallKind, key: string): CollectiveError {
  return unsupportedOption(name, key, options);
}

export function unsupportedOption(
  call: string,
  key: string,
  keys: readonly string[],
): CollectiveError {
  const message = `${call} takes no option ${JSON.stringify(key.slice(0, 80))}. Its options are: ${keys.join(', ')}`;
  return new CollectiveError('ERR_INVALID_ARGUMENT', message);
}
