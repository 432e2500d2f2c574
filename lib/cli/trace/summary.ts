// What `collectives trace` reports about a job. `--json` prints it as it is.
import { describeRanks } from '../../common/errors.js';
import type { JobFiles } from './files.js';
import type { Ending } from './records.js';
import type { JobScan } from './scan.js';
import type { CallTotals, Totals } from './totals.js';

export type RankSummary = { rank: number; hostname: string | null } & Ending & Omit<Totals, 'add'>;

export interface Summary {
  job: string;
  size: number;
  backend: string | null;
  startedAt: string | null;
  durationMs: number;
  straggler: number | null;
  /** How far the hosts' clocks may be from aligned. It is 0 on one host. */
  clockErrorMs: number;
  missingRanks: number[];
  otherJobs: string[];
  /** What a reader should know about the files, in sentences. */
  notes: string[];
  ranks: RankSummary[];
  calls: CallTotals[];
}

const JOBS_NAMED = 3;

export function summarize({ job, files, otherJobs }: JobFiles, scan: JobScan): Summary {
  const header = files.find((file) => file.header)?.header;
  const present = new Set(files.map(({ rank }) => rank));
  const everyRank = Array.from({ length: header?.size ?? 0 }, (_, rank) => rank);
  const missingRanks = everyRank.filter((rank) => !present.has(rank));
  const ranks = scan.ranks.map(({ file, state, dropped, totals }) => {
    return { rank: file.rank, hostname: file.header?.hostname ?? null, state, dropped, ...totals };
  });
  return {
    job,
    size: header?.size ?? files.length,
    backend: header?.backend ?? null,
    startedAt: header?.startedAt ?? null,
    durationMs: (scan.last - scan.first) / 1000,
    straggler: scan.straggler,
    clockErrorMs: scan.ranks.reduce((most, { clock }) => Math.max(most, clock.error), 0) / 1000,
    missingRanks,
    otherJobs,
    notes: [...notesOnJobs(otherJobs), ...notesOnRanks(ranks, missingRanks, scan.unaligned)],
    ranks,
    calls: scan.calls,
  };
}

function notesOnJobs(others: readonly string[]): string[] {
  if (others.length === 0) return [];
  const named = others.slice(0, JOBS_NAMED).join(', ') + (others.length > JOBS_NAMED ? ', …' : '');
  return [
    `The folder holds ${others.length + 1} jobs. The latest is shown unless --job names another: ${named}`,
  ];
}

function notesOnRanks(ranks: RankSummary[], missing: number[], unaligned: number[]): string[] {
  const where = (holds: (it: RankSummary) => boolean) => ranks.filter(holds).map((it) => it.rank);
  const dropped = ranks.reduce((sum, it) => sum + it.dropped, 0);
  const notes: [number[], (ranks: string) => string][] = [
    [missing, (it) => `There is no trace of ${it}. Each host writes those of its own ranks.`],
    [
      where(({ state }) => state === 'cut short'),
      (it) => `The trace of ${it} was cut short: by a kill or a full disk, or the job still runs.`,
    ],
    [
      where(({ state }) => state === 'damaged'),
      (it) => `The trace of ${it} is damaged, and was read up to the damage.`,
    ],
    [
      where((it) => it.dropped > 0),
      (it) => `${dropped} calls of ${it} were dropped, because the disk was too slow.`,
    ],
    [unaligned, (it) => `The clock of ${it} was never measured, so it is only roughly aligned.`],
  ];
  return notes.filter(([it]) => it.length > 0).map(([it, say]) => say(describeRanks(it)));
}
