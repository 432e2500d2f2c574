// Checks of single arguments. Each returns the value, or throws ERR_INVALID_ARGUMENT.
import { invalidArgument } from './errors.js';

export function oneOf<Choice>(name: string, value: unknown, choices: readonly Choice[]): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  throw invalidArgument(name, `one of ${choices.map((it) => `'${String(it)}'`).join(', ')}`, value);
}

export function integerIn(name: string, value: unknown, least: number, most = Infinity): number {
  if (Number.isSafeInteger(value) && (value as number) >= least && (value as number) <= most) {
    return value as number;
  }
  const from = least === -Infinity ? '' : ` from ${least}`;
  const to = most === Infinity ? from && ' up' : ` to ${most}`;
  throw invalidArgument(name, `an integer${from}${to}`, value);
}

/** A misspelt option would otherwise be ignored in silence. */
export function optionsWith(value: unknown, known: readonly string[]): Record<string, unknown> {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) {
    throw invalidArgument('options', `an object such as { ${known[0]} }`, value);
  }
  for (const key in value) {
    if (!known.includes(key)) oneOf('an option', key, known);
  }
  return value as Record<string, unknown>;
}
