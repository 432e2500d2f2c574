// Lays a summary out on one screen.
import { escapeControls } from '../../common/log.js';
import { formatSize } from '../bench/sizes.js';
import type { RankSummary, Summary } from './summary.js';
import type { Totals } from './totals.js';

type Figures = Omit<Totals, 'add'>;
type Column = [title: string, cell: (figures: Figures) => string];

const CALLS_SHOWN = 8;
const RANKS_SHOWN = 16;
const NAME_WIDTH = 60;
const BATCH_NOTE = 'A batch of sends and receives has its time counted with its first call.';

export function render(summary: Summary): string {
  const { job, size, backend, startedAt, durationMs, ranks, calls, notes, clockErrorMs } = summary;
  const where = backend === null ? '' : ` on ${backend}, started ${startedAt}`;
  const heading = [
    `Job ${job}: ${size} rank${size === 1 ? '' : 's'}${where}`,
    ...(calls.length > 0 ? [`${formatTime(durationMs)} from the first call to the last.`] : []),
    ...(clockErrorMs > 0 ? [`Clocks are aligned to within ${formatTime(clockErrorMs)}.`] : []),
    ...notes,
  ];
  if (calls.length === 0) return textOf([...heading, '', 'No call was recorded.']);

  const columns = columnsFor(ranks);
  const rowOf = (name: string, figures: Figures) => [
    shortened(escapeControls(name)),
    ...columns.map(([, cell]) => cell(figures)),
  ];
  const titles = columns.map(([title]) => title);
  const more = (count: number) => (count > 0 ? [[`… and ${count} more, which --json lists`]] : []);
  const nameOf = ({ rank, hostname }: RankSummary) => `${rank} on ${hostname ?? 'an unknown host'}`;
  const lines = aligned([
    [],
    ['By call, over all ranks', ...titles],
    ...calls.slice(0, CALLS_SHOWN).map((it) => rowOf(it.call, it)),
    ...more(calls.length - CALLS_SHOWN),
    ...(calls.slice(0, CALLS_SHOWN).some(hasNoTime) ? [[BATCH_NOTE]] : []),
    [],
    ['By rank', ...titles],
    ...ranksShown(summary).map((it) => rowOf(nameOf(it), it)),
    ...more(ranks.length - RANKS_SHOWN),
    [],
  ]);
  return textOf([...heading, ...lines, verdict(summary)]);
}

const hasNoTime = (it: Figures) => it.waitMs + it.movingMs + it.messageMs === 0;
const textOf = (lines: readonly string[]) => lines.map(escapeControls).join('\n');

function columnsFor(ranks: readonly RankSummary[]): Column[] {
  const ifAny = (key: keyof Figures, column: Column) =>
    ranks.some((it) => it[key] > 0) ? [column] : [];
  return [
    ['Calls', (it) => String(it.calls)],
    ...ifAny('failed', ['Failed', (it) => String(it.failed)]),
    ['Bytes', (it) => formatSize(it.bytes)],
    ['Queued', (it) => formatTime(it.queuedMs)],
    ['Waiting', (it) => formatTime(it.waitMs)],
    ['Moving', (it) => formatTime(it.movingMs)],
    ...ifAny('messageMs', ['Messages', (it) => formatTime(it.messageMs)]),
  ];
}

/** Of a large job, these are the ranks that wait least and those that wait most. */
function ranksShown({ ranks, straggler }: Summary): RankSummary[] {
  if (ranks.length <= RANKS_SHOWN) return ranks;
  const waitOf = (it: RankSummary) => (it.rank === straggler ? -1 : it.waitMs);
  const byWait = [...ranks].sort((a, b) => waitOf(a) - waitOf(b));
  byWait.splice(RANKS_SHOWN / 2, ranks.length - RANKS_SHOWN);
  return byWait.sort((a, b) => a.rank - b.rank);
}

function verdict({ ranks, straggler }: Summary): string {
  if (ranks.length > 1 && ranks.every(({ waitMs }) => waitMs === 0)) {
    return 'No straggler: no wait was recorded. With check: false, waits in a library count as moving.';
  }
  const late = ranks.find(({ rank }) => rank === straggler);
  if (!late)
    return 'No straggler: no rank waits clearly less than all the others, call after call.';
  const others = ranks.filter((it) => it !== late && it.calls > 0);
  const mean = others.reduce((sum, { waitMs }) => sum + waitMs, 0) / others.length;
  return `The straggler is rank ${late.rank}: it waited ${formatTime(late.waitMs)} for peers, and the others ${formatTime(mean)} on average.`;
}

/** The end of a call holds its name, so the middle is what is left out. */
function shortened(text: string): string {
  const characters = [...text];
  if (characters.length <= NAME_WIDTH) return text;
  characters.splice(NAME_WIDTH / 2, characters.length - NAME_WIDTH + 1, '…');
  return characters.join('');
}

function aligned(rows: readonly string[][]): string[] {
  const full = rows.filter((row) => row.length > 1);
  const widthOf = (column: number) => Math.max(...full.map((row) => row[column]!.length));
  const pad = (cell: string, column: number) =>
    column === 0 ? cell.padEnd(widthOf(0)) : cell.padStart(widthOf(column));
  return rows.map((row) => row.map(pad).join('  ').trimEnd());
}

function formatTime(milliseconds: number): string {
  if (milliseconds === 0) return '0 ms';
  const [value, unit] =
    milliseconds >= 999.5
      ? [milliseconds / 1000, 's']
      : milliseconds >= 0.9995
        ? [milliseconds, 'ms']
        : [milliseconds * 1000, 'µs'];
  return `${value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0)} ${unit}`;
}
