// The words and the layout that the parts of the screen share.
import { describeRanks } from '../../common/errors.js';

const MAX_RUNS = 5;
const NARROWEST_TEXT = 30;

/** Like `describeRanks`, but a long list is cut short. */
export function someRanks(ranks: readonly number[]): string {
  const starts = [...ranks.keys()].filter((at) => ranks[at - 1] !== ranks[at]! - 1);
  const shown = starts.length > MAX_RUNS ? starts[MAX_RUNS - 2] : undefined;
  if (shown === undefined) return describeRanks(ranks);
  return `${describeRanks(ranks.slice(0, shown))} and ${ranks.length - shown} more`;
}

export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 120) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Breaks `text` at spaces, into lines that start below the end of `lead`. */
export function wrap(lead: string, text: string, width: number): string[] {
  const room = Math.max(NARROWEST_TEXT, width - lead.length);
  const lines = text.match(new RegExp(`\\S(?:.{0,${room - 1}}(?= |$)|\\S*)`, 'gs')) ?? [];
  return lines.map((line, at) => (at === 0 ? lead : ' '.repeat(lead.length)) + line.trimEnd());
}

/** A call stays in one piece if a line of its own allows that. */
function wrapRow(lead: string, text: string, width: number): string[] {
  const at = text.search(/ #\d/);
  if (at < 0 || lead.length + text.length <= width) return wrap(lead, text, width);
  const indent = ' '.repeat(lead.length);
  return [...wrap(lead, text.slice(0, at), width), ...wrap(indent, text.slice(at), width)];
}

export type Row = [label: string, text: string];

export function table(rows: readonly Row[], width: number, indent = '    '): string[] {
  const labels = Math.max(...rows.map(([label]) => label.length));
  return rows.flatMap(([label, text]) =>
    wrapRow(`${indent}${label.padEnd(labels)}  `, text, width),
  );
}
