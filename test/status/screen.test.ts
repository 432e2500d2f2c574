// The screen for jobs that are too large or too odd to start in a test.
import { expect, test } from 'vitest';
import type { Answer } from '../../dist/cli/status/ask.js';
import { jobsOf } from '../../dist/cli/status/jobs.js';
import { render } from '../../dist/cli/status/render.js';
import type { CommunicatorReport } from '../../dist/cli/status/report.js';

const RANKS = [...Array(64).keys()];
const lastCall = (endedMsAgo: number, number = 7) => [
  { call: 'barrier()', number, endedMsAgo, failed: false },
];

function screenOf(communicatorsOf: (rank: number) => Partial<CommunicatorReport>[]): string[] {
  const idle = { id: 'world', jobRanks: RANKS, joined: true, last: lastCall(9000) };
  const totals = { calls: 7, bytes: 0, waitMs: 0, queued: 0 };
  const answers = RANKS.map((rank): Answer => {
    const communicators = communicatorsOf(rank).map((it) => ({ ...idle, ...totals, rank, ...it }));
    const report = { backend: 'cpu', communicators };
    return { job: 'abc', rank, size: RANKS.length, pid: 40_000 + rank, report };
  });
  return render(jobsOf(answers), 80);
}

test('64 ranks with 200 communicators fit one screen, which leads with the one that hangs', () => {
  const current = { call: 'barrier()', number: 8, ageMs: 5000, waitsFor: [38] };
  const lines = screenOf((rank) => [
    {},
    ...Array.from({ length: 100 }, (_, at) => ({
      id: `world/${at + 1}:${rank % 2}`,
      jobRanks: RANKS.filter((it) => it % 2 === rank % 2),
      ...(at === 90 && rank % 2 === 0 && rank !== 38 && { current }),
    })),
  ]);
  expect(lines.length).toBeLessThanOrEqual(40);
  expect(lines.filter((line) => line.length > 80)).toEqual([]);
  expect(lines[2]).toMatch(/> rank 38 +in JavaScript, in no call \(pid 40038\)/);
  expect(lines.find((line) => line.includes('Communicator'))).toContain('world/91:0');
});

test('a chain of waits is followed to its end, and cut short', () => {
  const lines = screenOf((rank) => [
    rank < 63
      ? { current: { call: `recv(from ${rank + 1})`, ageMs: 5000, waitsFor: [rank + 1] } }
      : {},
  ]);
  expect(lines[1]).toContain('held up by rank 63.');
  expect(lines.join('\n')).toMatch(/rank 62 +waiting 5 s for rank 63/);
  expect(lines.length).toBeLessThanOrEqual(40);
});

test('ranks that are caught in different calls of a running job are one group', () => {
  const current = { call: 'barrier()', ageMs: 3, waitsFor: [0] };
  const screen = screenOf((rank) => [{ last: lastCall(4, rank), ...(rank > 0 && { current }) }]);
  expect(screen.join('\n')).toMatch(/ranks 0-63 +making calls/);
  expect(screen.join('\n')).not.toMatch(/held up|>/);
});

test('pending messages are shown', () => {
  const messages = { call: 'recvObject(from 1)', count: 3, ageMs: 200_000 };
  expect(screenOf((rank) => [rank === 0 ? { messages } : {}]).join('\n')).toMatch(
    /rank 0 +waiting 3 min in recvObject\(from 1\) and 2 more/,
  );
});
