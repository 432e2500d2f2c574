// Formats the report in the columns of nccl-tests. Every line that is not a row starts with `#`.
import { REGISTRY } from '../../vendors/registry.js';
import type { JobInfo } from '../verify/job-info.js';
import type { Measurement, SweepSettings, Row } from './sweep.js';

const CALL_WIDTHS = [12, 13, 9, 7, 7];
const MEASUREMENT_WIDTHS = [9, 7, 7, 6];
const WIDTHS = [...CALL_WIDTHS, ...MEASUREMENT_WIDTHS, ...MEASUREMENT_WIDTHS];

const ARRAYS = { ordinary: 'ordinary arrays', alloc: 'alloc arrays', card: 'arrays on the card' };

/** What was timed, in a few words. */
export function describeRun(
  { backend, ranks }: JobInfo,
  { memory, sync, inFlight }: SweepSettings,
): string {
  const waiting = sync ? 'blocking calls' : 'awaited calls';
  return [
    `${ranks.length} rank${ranks.length === 1 ? '' : 's'} on ${backend}`,
    ARRAYS[memory],
    inFlight > 1 ? `${inFlight} calls in flight` : waiting,
    ...(REGISTRY[backend].simulatesCards ? ['simulated cards'] : []),
    ...(REGISTRY[backend].vendor && ranks.length === 1 ? ['so no collective of the library'] : []),
  ].join(', ');
}

export function heading(collective: string): string[] {
  const measures = ['time', 'algbw', 'busbw', '#wrong'];
  const units = ['(us)', '(GB/s)', '(GB/s)', ''];
  const [call = 0, measurement = 0] = [CALL_WIDTHS, MEASUREMENT_WIDTHS].map((widths) =>
    widths.reduce((sum, width) => sum + width + 1, 0),
  );
  const centred = (text: string) =>
    text.padStart((measurement + text.length) / 2).padEnd(measurement);
  return [
    '',
    `  ${collective}`.padEnd(call) + centred('out-of-place') + centred('in-place'),
    line(['size', 'count', 'type', 'redop', 'root', ...measures, ...measures]),
    line(['(B)', '(elements)', '', '', '', ...units, ...units]),
  ].map((text) => `#${text.slice(1)}`.trimEnd());
}

export function rowLine({ size, count, dtype, op, root, outOfPlace, inPlace }: Row): string {
  const call = [size, count, dtype, op ?? 'none', root ?? -1];
  return line([...call, ...cellsOf(outOfPlace), ...cellsOf(inPlace)]);
}

export function footer(wrong: number | null, averageBusbw: number): string[] {
  const verdict = wrong === null ? 'not checked' : `${wrong} ${wrong === 0 ? 'OK' : 'FAILED'}`;
  return [
    `# Out of bounds values : ${verdict}`,
    `# Avg bus bandwidth    : ${averageBusbw.toFixed(2)}`,
  ];
}

function cellsOf(measurement: Measurement | null): (string | number)[] {
  if (!measurement) return MEASUREMENT_WIDTHS.map(() => 'N/A');
  const { time, algbw, busbw, wrong } = measurement;
  const decimals = time < 100 ? 2 : time < 10_000 ? 1 : 0;
  return [time.toFixed(decimals), algbw.toFixed(2), busbw.toFixed(2), wrong ?? 'N/A'];
}

function line(cells: (string | number)[]): string {
  return cells.map((cell, column) => String(cell).padStart(WIDTHS[column] ?? 0)).join(' ');
}
