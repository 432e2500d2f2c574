// Runs `collectives trace` and checks what every merged trace must satisfy.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Summary } from '../../dist/cli/trace/summary.js';
import { on, type TestedBackend } from '../faults/support.js';
import { folderWith } from '../launch/support.js';
import { type Job, type JobOptions, startJob } from '../support/job.js';
import { COLLECTIVES, execute } from '../support/processes.js';

export interface TraceEvent {
  ph: string;
  cat?: string;
  name: string;
  pid: number;
  tid: number;
  ts: number;
  dur: number;
  id?: string;
  args?: { name?: string; number?: number; call?: string; failed?: boolean };
}

export const AWKWARD_NAME = 'a "b"\n\x1b[31m\x9b\\ é';
/** Matches a control character other than a line's end. */
export const CONTROL = /(?!\n)\p{Cc}/u;

export const trace = (...args: string[]) => execute([...COLLECTIVES, 'trace', ...args]);

export async function merge(folder: string, ...args: string[]) {
  const file = join(folderWith({}), 'merged.json');
  const result = await trace(folder, '--json', '-o', file, ...args);
  expect(result).toMatchObject({ status: 0, stderr: '' });
  expect(result.stdout).not.toMatch(CONTROL);
  return { summary: JSON.parse(result.stdout) as Summary, events: eventsIn(file) };
}

export function eventsIn(file: string): TraceEvent[] {
  const text = readFileSync(file, 'utf8');
  expect(text).not.toMatch(CONTROL);
  const events = (JSON.parse(text) as { traceEvents: TraceEvent[] }).traceEvents;

  const openUntil = new Map<number, number[]>();
  for (const { tid, ts, dur } of events.filter(({ ph }) => ph === 'X')) {
    const ends = (openUntil.get(tid) ?? []).filter((end) => end > ts);
    if (ts < 0 || dur < 0 || ts + dur > Math.min(...ends)) expect.fail(`no nesting at ${ts}`);
    openUntil.set(tid, [...ends, ts + dur]);
  }
  const idsOf = (phase: string) => events.filter(({ ph }) => ph === phase).map(({ id }) => id);
  expect(idsOf('e')).toEqual([...new Set(idsOf('b'))]);
  return events;
}

export const slicesOf = (events: TraceEvent[], rank: number, name: string) =>
  events.filter((it) => it.ph === 'X' && it.pid === rank && it.name === name);

export async function tracedJob(size: number, backend: TestedBackend, options: JobOptions = {}) {
  const folder = join(folderWith({}), 'traces');
  const env = { COLLECTIVES_TRACE: folder };
  return { folder, job: await startJob(size, on(backend, {}, { ...options, env })) };
}

export const STEPS = 15;

/** Runs steps in which rank `late` comes 20 ms after the others, and returns each one's `waitMs`. */
export async function runSteps(job: Job, late: number | null): Promise<number[]> {
  const waits = await job.run(
    async ({ communicator, rank, sleep }, { late, steps, name }) => {
      const data = new Float32Array(1000);
      for (let step = 0; step < steps; step++) {
        await sleep(rank === late ? 21 : 1);
        await communicator.allreduce(data, { name });
      }
      return communicator.stats().waitMs;
    },
    { late, steps: STEPS, name: AWKWARD_NAME },
  );
  await job.finish();
  return waits;
}

/** Checks that `stats`, the summary and the merged trace all point at rank 2 of four. */
export async function expectStraggler({ job, folder }: { job: Job; folder: string }) {
  const waits = await runSteps(job, 2);
  expect(waits.indexOf(Math.min(...waits))).toBe(2);
  const { summary, events } = await merge(folder);
  expect(summary).toMatchObject({ straggler: 2, size: 4, notes: [] });
  for (const { rank, waitMs } of summary.ranks) expect(waitMs).toBeCloseTo(waits[rank]!, 0);

  const names = events.filter(({ name }) => name === 'process_name').map(({ args }) => args?.name);
  expect(names).toEqual(['rank 0', 'rank 1', 'rank 2 (straggler)', 'rank 3']);
  const drawn = waits.map((_, rank) =>
    slicesOf(events, rank, 'waiting for peers').reduce((sum, { dur }) => sum + dur, 0),
  );
  expect(drawn.indexOf(Math.min(...drawn))).toBe(2);

  // No rank ends an allreduce before the last has begun it, which shows that the clocks agree.
  const calls = waits.map((_, rank) => slicesOf(events, rank, `allreduce ${AWKWARD_NAME}`));
  for (let step = 0; step < STEPS; step++) {
    const lastStart = Math.max(...calls.map((it) => it[step]!.ts));
    const firstEnd = Math.min(...calls.map((it) => it[step]!.ts + it[step]!.dur));
    expect(lastStart).toBeLessThanOrEqual(firstEnd + 2000 * summary.clockErrorMs + 1);
  }
  return summary;
}

/** Makes more calls than the disk holds. */
export async function expectOneWarning(job: Job): Promise<void> {
  await job.run(({ communicator }) => {
    for (let index = 0; index < 200_000; index++) communicator.barrierSync();
  });
  expect(await job.finish()).toMatchObject([{ status: 0 }]);
  expect(job.stderr.match(/CollectiveWarning: Could not write/g)).toHaveLength(1);
}
