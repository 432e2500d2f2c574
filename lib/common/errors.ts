// The package's one error class, and the argument checks that throw it.
//
// lib/common is the bottom layer: errors, dtypes, options and a few facts about the system. Every
// other folder may import it, and it imports none of them. It never loads the addon, and it runs on
// whichever JavaScript thread calls it.
import { types } from 'node:util';
/**
 * The addon reports a code as an index into this list, so the order must match that of ErrorCode in
 * native/core/error.h.
 */
export const ERROR_CODES: readonly ErrorCode[] = [
  'ERR_INVALID_ARGUMENT',
  'ERR_OUT_OF_MEMORY',
  'ERR_MISMATCH',
  'ERR_PEER_LOST',
  'ERR_TIMEOUT',
  'ERR_ABORTED',
  'ERR_BACKEND',
  'ERR_CLOSED',
  'ERR_UNAVAILABLE',
  'ERR_RENDEZVOUS',
];

/** What went wrong, for programs to branch on. */
export type ErrorCode =
  | 'ERR_INVALID_ARGUMENT'
  | 'ERR_OUT_OF_MEMORY'
  | 'ERR_MISMATCH'
  | 'ERR_PEER_LOST'
  | 'ERR_TIMEOUT'
  | 'ERR_ABORTED'
  | 'ERR_BACKEND'
  | 'ERR_CLOSED'
  | 'ERR_UNAVAILABLE'
  | 'ERR_RENDEZVOUS';

/** What a CollectiveError may carry besides its code and message. */
export type ErrorDetails = { ranks?: readonly number[]; status?: number; cause?: unknown };

/** Every error that this package throws or rejects with. */
export class CollectiveError extends Error {
  /** What went wrong. */
  readonly code: ErrorCode;
  /** The ranks at fault, ascending; possibly none. */
  readonly ranks: readonly number[];
  /** With `ERR_BACKEND`, the raw code that the library returned. */
  declare readonly status?: number;

  constructor(code: ErrorCode, message: string, { ranks = [], status, cause }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.ranks = ranks;
    if (status !== undefined) this.status = status;
  }

  static {
    this.prototype.name = 'CollectiveError';
  }
}

/** Makes the error for a bad argument. It says what the argument must be, and what it was. */
export function invalidArgument(name: string, expected: string, got: unknown): CollectiveError {
  return new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `${name} must be ${expected}, but got ${describeValue(got)}`,
  );
}

function describeValue(value: unknown): string {
  switch (typeof value) {
    case 'string':
      return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
    case 'bigint':
      return `${value}n`;
    case 'function':
      return 'a function';
    case 'object': {
      if (value === null) return 'null';
      const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
      return `${/^[AEIO]/.test(kind) ? 'an' : 'a'} ${kind}`;
    }
    default:
      return String(value);
  }
}

/** Formats ascending numbers for a message, as in "rank 3" or "ranks 0-2, 5". */
export function describeRanks(ranks: readonly number[], noun = 'rank'): string {
  const runs: number[][] = [];
  for (const rank of ranks) {
    const run = runs.at(-1);
    if (run?.at(-1) === rank - 1) run.push(rank);
    else runs.push([rank]);
  }
  const text = runs.map((run) => (run.length > 2 ? `${run[0]}-${run.at(-1)}` : run.join(', ')));
  return `${noun}${ranks.length === 1 ? '' : 's'} ${text.join(', ')}`;
}

/** The message of anything that was thrown. */
export function messageOf(thrown: unknown): string {
  try {
    return String(thrown instanceof Error ? thrown.message : thrown);
  } catch {
    return 'A value was thrown that cannot be turned into text';
  }
}

/** The error with which a call is refused, when reading or checking its arguments threw this. */
export function refusalOf(thrown: unknown): CollectiveError {
  try {
    if (thrown instanceof CollectiveError) return thrown;
  } catch {
    // Even this test throws for a revoked Proxy.
  }
  return new CollectiveError('ERR_INVALID_ARGUMENT', messageOf(thrown), { cause: thrown });
}

/** Returns `value` if it is one of `choices`, and throws otherwise. */
export function oneOf<Choice>(name: string, value: unknown, choices: readonly Choice[]): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  throw invalidArgument(name, `one of ${choices.map((it) => `'${String(it)}'`).join(', ')}`, value);
}

/** Returns `value` if it is an integer from `least` to `most` inclusive, and throws otherwise. */
export function integerIn(name: string, value: unknown, least: number, most = Infinity): number {
  if (Number.isSafeInteger(value) && (value as number) >= least && (value as number) <= most) {
    return value as number;
  }
  const from = least === -Infinity ? '' : ` from ${least}`;
  const to = most === Infinity ? from && ' up' : ` to ${most}`;
  throw invalidArgument(name, `an integer${from}${to}`, value);
}

/** Returns whether `value` could be meant as options. The entries of a Map would be overlooked. */
export function isOptionsObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  if (Object.getPrototypeOf(value) === Object.prototype) return true;
  return !(ArrayBuffer.isView(value) || types.isMap(value) || types.isPromise(value));
}

/**
 * Reads each option once, and returns a plain copy. It throws for a key that is not `known`, since
 * a misspelt option would otherwise be silently ignored.
 */
export function optionsWith(value: unknown, known: readonly string[]): Record<string, unknown> {
  if (!isOptionsObject(value))
    throw invalidArgument('options', `an object such as { ${known[0]} }`, value);
  for (const key in value) oneOf('an option', key, known);
  return Object.fromEntries(known.map((key) => [key, value[key]]));
}
