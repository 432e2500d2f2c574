// Sorts the ranks' answers into jobs, and works out who holds each up. `--json` prints the result.
import type { Answer, NoReport } from './ask.js';
import type { CommunicatorReport } from './report.js';

export interface RankStatus {
  rank: number;
  pid?: number;
  state: 'in a call' | 'in no call' | NoReport;
  communicators: CommunicatorReport[];
}

export interface JobStatus {
  job: string;
  size: number;
  /** It is unknown if no rank has answered. */
  backend?: string;
  /** The ranks that others have long waited for, and that wait for nobody themselves. */
  heldUpBy: number[];
  /** The ranks that are on another host, or have left the job. */
  absent: number[];
  ranks: RankStatus[];
}

/** The ranks are not asked at the same instant, so anything younger says nothing of a hang. */
export const LASTING_MS = 1000;

export const ascending = (ranks: Iterable<number>) => [...new Set(ranks)].sort((a, b) => a - b);

export function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => unknown) {
  const groups = new Map<string, [Item, ...Item[]]>();
  for (const item of items) {
    const key = JSON.stringify(keyOf(item));
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

export function jobsOf(answers: readonly Answer[]): JobStatus[] {
  const sorted = [...answers].sort(
    (a, b) => parseInt(a.job, 16) - parseInt(b.job, 16) || a.rank - b.rank,
  );
  return groupBy(sorted, ({ job, size }) => [job, size]).map((members) => {
    const [{ job, size }] = members;
    const [backend] = members.flatMap(({ report }) =>
      typeof report === 'string' ? [] : report.backend,
    );
    const ranks = members.map(rankStatusOf);
    const present = new Set(ranks.map(({ rank }) => rank));
    const absent = [...Array(size).keys()].filter((rank) => !present.has(rank));
    const waiting = new Set(waitingRanks(ranks));
    const heldUpBy = ascending(ranks.flatMap(awaitedBy)).filter((rank) => !waiting.has(rank));
    return { job, size, backend, heldUpBy, absent, ranks };
  });
}

export function waitingRanks(ranks: readonly RankStatus[]): number[] {
  return ranks.filter((it) => awaitedBy(it).length > 0).map(({ rank }) => rank);
}

function awaitedBy({ communicators }: RankStatus): number[] {
  return communicators.flatMap(({ current }) =>
    current && current.ageMs >= LASTING_MS ? current.waitsFor : [],
  );
}

function rankStatusOf({ rank, pid, report }: Answer): RankStatus {
  if (typeof report === 'string') return { rank, pid, state: report, communicators: [] };
  const communicators = [...report.communicators].sort(byId);
  const state = communicators.some(({ current }) => current) ? 'in a call' : 'in no call';
  return { rank, pid, state, communicators };
}

/** Puts a parent before its children, and color 9 before color 10. */
export function byId(a: { id: string }, b: { id: string }): number {
  return a.id.length - b.id.length || (a.id < b.id ? -1 : 1);
}
