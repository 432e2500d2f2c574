// How `collectives trace` reads stored files, whole or not.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findJob } from '../../dist/cli/trace/files.js';
import { render } from '../../dist/cli/trace/render.js';
import { scanJob } from '../../dist/cli/trace/scan.js';
import { summarize } from '../../dist/cli/trace/summary.js';
import { folderWith } from '../launch/support.js';
import { ROOT } from '../support/processes.js';
import { merge, slicesOf, trace } from './support.js';
import { call, end, label, note, writeTrace } from './synthetic.mjs';

function summaryOf(folder: string, job?: string) {
  const found = findJob(folder, job);
  return summarize(found, scanJob(found.files));
}

function folderOf(...ranks: Buffer[][]): string {
  const folder = folderWith({});
  ranks.forEach((records, rank) => writeTrace(folder, { rank, size: ranks.length }, records));
  return folder;
}

// Never change this sample or what is expected of it: users keep their traces.
test('the sample of version 1 opens', async () => {
  const { summary, events } = await merge(join(ROOT, 'test/trace/version-1'));
  expect(summary).toMatchObject({ size: 2, backend: 'gloo', straggler: 1, notes: [] });
  expect(summary.ranks).toMatchObject([
    { rank: 0, hostname: 'alpha', state: 'complete', calls: 14 },
    { rank: 1, hostname: 'beta', state: 'complete', calls: 14 },
  ]);
  expect(summary.durationMs).toBeLessThan(1000);
  expect(slicesOf(events, 1, 'allreduce gradients')).toHaveLength(10);
});

test('queued, waiting and moving are apart, and a batch counts once', async () => {
  const times = { start: 5000, duration: 3000, queued: 4000, waited: 1000 };
  const { summary, events } = await merge(
    folderOf([
      label(0, 'a', 'send'),
      label(1, 'tag', 'recvObject'),
      call(times),
      call({ ...times, flags: 2 }),
      call({ id: 1, start: 6000, duration: 7000, flags: 4 }),
      note({ type: 'of a later release' }),
      label(0, 'b'),
      call({ start: 8000, duration: 500, flags: 1 }),
      end(),
    ]),
  );
  expect(summary.ranks).toMatchObject([
    { calls: 4, failed: 1, bytes: 24, queuedMs: 4, waitMs: 1, movingMs: 2.5, messageMs: 7 },
  ]);
  expect(summary.calls.map(({ name }) => name)).toEqual(['tag', 'a', 'b']);
  const drawn = events.filter(({ ph }) => ph !== 'M');
  expect(drawn.map(({ ph, name, ts, dur = 0 }) => `${ph} ${name} ${ts}+${dur}`)).toEqual([
    'b queued 0+0',
    'e queued 4000+0',
    'X send a 4000+3000',
    'X waiting for peers 4000+1000',
    'X moving data 5000+2000',
    'i send a 4000+0',
    'b recvObject tag 5000+0',
    'e recvObject tag 12000+0',
    'X allreduce b 7000+500',
  ]);
});

test('a clock that drifts is interpolated between the best note of each round', async () => {
  const folder = folderWith({});
  const clock = (round: number, at: number, offset: number, error: number) =>
    note({ type: 'clock', round, at, offset, error });
  const calls = (...starts: number[]) => [label(), ...starts.map((start) => call({ start }))];
  writeTrace(folder, { size: 3 }, [...calls(0), end()]);
  writeTrace(folder, { rank: 1, size: 3, host: 1 }, [
    clock(1, 9000, -7000, 900),
    clock(1, 10_000, -8000, 5),
    ...calls(9000, 15_000, 30_000),
    clock(2, 20_000, -7900, 7),
    end(),
  ]);
  writeTrace(folder, { rank: 2, size: 3, host: 2 }, [...calls(1e9), end()]);
  const { summary, events } = await merge(folder);
  const startsOf = (rank: number) => slicesOf(events, rank, 'allreduce step').map(({ ts }) => ts);
  expect([1, 2].map(startsOf)).toEqual([[1000, 7050, 22_100], [0]]);
  expect(summary.clockErrorMs).toBe(0.007);
  expect(summary.notes).toEqual([expect.stringContaining('clock of rank 2 was never measured')]);
});

describe('the straggler', () => {
  /** A rank's records, with a call every `period` milliseconds that waits for so many. */
  const waiting = (waits: number[], period = 25) => [
    label(),
    ...waits.map((wait, step) => {
      return call({ start: 1000 * period * step, duration: 1000 * wait + 1, waited: 1000 * wait });
    }),
  ];
  const each = (wait: number, steps = 20) => Array<number>(steps).fill(wait);
  const whole = (waits: number[], period?: number) => [...waiting(waits, period), end()];

  test.each([
    ['waits least', 1, [whole(each(20)), whole(each(1)), whole(each(20))]],
    ['is not one of two late ranks', null, [whole(each(20)), whole(each(1)), whole(each(2))]],
    ['is not one that was late once', null, [whole([5000, ...each(1)]), whole([0, ...each(1)])]],
    ['stands out by more than milliseconds', null, [whole(each(1), 2), whole(each(0), 2)]],
    ['costs a share of the run', null, [whole(each(20), 1000), whole(each(0), 1000)]],
    ['is not one of ranks that all wait', null, [whole(each(20)), whole(each(12))]],
    ['is not one whose trace ends early', null, [whole(each(20, 99)), waiting(each(20, 9))]],
    ['is found beside such a trace', 2, [whole(each(20, 99)), waiting(each(20)), whole(each(0))]],
    ['is not one that dropped calls', null, [whole(each(20)), [...waiting(each(20, 4)), end(16)]]],
    ['needs a peer', null, [whole(each(0))]],
  ])('%s', (_, straggler, ranks) => {
    expect(summaryOf(folderOf(...ranks)).straggler).toBe(straggler);
  });
});

test('a file that is cut at any byte is read, and said to be so', () => {
  const folder = folderWith({});
  const path = writeTrace(folder, {}, [label(), call({}), call({ start: 20 }), end()]);
  const bytes = readFileSync(path);
  for (let length = 0; length < bytes.length; length++) {
    writeFileSync(path, bytes.subarray(0, length));
    const summary = summaryOf(folder);
    const lost = Math.ceil((bytes.length - end().length - length) / 40);
    expect(summary.ranks[0]?.calls).toBe(Math.min(2, Math.max(0, 2 - lost)));
    expect(render(summary)).toContain('rank 0 was cut short');
  }
});

test.each([
  ['zeros', Buffer.alloc(64)],
  ['an unknown label', call({ id: 7 })],
  ['a time that is no number', call({ start: NaN })],
  ['a note without its fields', note({ type: 'communicator' })],
  ['a note of 4 GiB', Buffer.of(2, 0, 0, 0, 255, 255, 255, 255)],
])('a file is read up to %s', (_, damage) => {
  const summary = summaryOf(folderOf([label(), call({}), damage, call({}), end()]));
  expect(summary.ranks).toMatchObject([{ state: 'damaged', calls: 1 }]);
  expect(render(summary)).toContain('rank 0 is damaged');
});

test('a trace without any wait points at the check', () => {
  const records = [label(), call({}), end()];
  expect(render(summaryOf(folderOf(records, records)))).toContain('With check: false');
});

test('missing ranks and dropped calls are stated', () => {
  const folder = folderWith({});
  writeTrace(folder, { rank: 1, size: 5 }, [label(), call({}), end(12)]);
  const screen = render(summaryOf(folder));
  expect(screen).toContain('no trace of ranks 0, 2-4');
  expect(screen).toContain('12 calls of rank 1 were dropped');
});

test('many ranks, many names and a very long one still fit a screen', () => {
  const named = Array.from({ length: 5000 }, (_, step) => [label(0, `n${step}`), call({})]).flat();
  const long = [label(0, 'x'.repeat(3e6)), call({ duration: 1e6 }), end()];
  const summary = summaryOf(folderOf(long, named, ...Array<Buffer[]>(62).fill([end()])));
  expect(summary.calls).toHaveLength(4097);
  expect(summary.calls.reduce((sum, { calls }) => sum + calls, 0)).toBe(5001);
  const lines = render(summary).split('\n');
  expect(lines.length).toBeLessThan(40);
  expect(Math.max(...lines.map(({ length }) => length))).toBeLessThanOrEqual(120);
});

test('of several jobs the latest is shown, unless another is named', () => {
  const folder = folderWith({ 'notes.txt': 'not a trace' });
  writeTrace(folder, { job: 'b2', startedAt: '2026-01-02T00:00:00.000Z' }, [end()]);
  writeTrace(folder, { job: 'c1' }, [end()]);
  expect(summaryOf(folder)).toMatchObject({ job: 'b2', otherJobs: ['c1'] });
  expect(render(summaryOf(folder))).toContain('holds 2 jobs');
  expect(summaryOf(folder, 'c1').job).toBe('c1');
  expect(() => summaryOf(folder, 'd')).toThrow('holds no job d, only b2, c1');
});

test.each([
  ['{"traceEvents":[]}', 'is not a trace of node-collectives'],
  ['node-collectives trace 2\n{}\n', 'version 2, and this release reads up to version 1'],
  ['node-collectives trace 10\n', 'version 10'],
  ['node-collectives trace 1\nnull\n', 'has a damaged header'],
])('a file that holds %j is refused', (text, message) => {
  expect(() => summaryOf(folderWith({ 'job-a-rank-0.trace': text }))).toThrow(message);
});

test('a folder without traces and an output that cannot be written are refused', async () => {
  const folder = folderWith({});
  expect(() => summaryOf(folder)).toThrow('holds no file named job-JOB-rank-N.trace');
  expect(() => summaryOf(join(folder, 'none'))).toThrow('none does not exist');
  const path = writeTrace(folder, {}, [end()]);
  const [own, full] = await Promise.all([path, '/dev/full'].map((it) => trace(folder, '-o', it)));
  expect(own?.stderr).toContain('--output must be a file that can be written');
  expect(full?.stderr).toContain('could not write /dev/full: ENOSPC');
  expect([own?.status, full?.status]).toEqual([2, 1]);
});
