// Whole programs, with a process or a thread for each rank.
import { expect, test } from 'vitest';
import { cli, NODE, onCards, program, reportsOf, SLOW } from './support.js';

const calls = program('calls.mjs');

test.each([
  ['cpu', cli('run -n 3', calls)],
  ['mock', cli('run -n 3 --backend mock', calls)],
  ['bkcl', onCards('bkcl', cli('run -n 3', calls))],
  ['hccl', onCards('hccl', cli('run -n 3', calls))],
])('every call gives the right values on %s', SLOW, async (backend, command) => {
  expect(await reportsOf([command])).toEqual([0, 1, 2].map((rank) => ({ rank, backend })));
});

test('a CommonJS program joins at its first call, and again after closing', async () => {
  const reports = await reportsOf([cli('run -n 2', program('implicit.cjs'))]);
  expect(reports).toEqual([0, 1].map((rank) => ({ rank, sum: 3, again: 10 })));
});

test('worker threads connect, name a lost rank, and go on without it', async () => {
  expect(await reportsOf([[NODE, program('threads.mjs')]])).toEqual(
    [0, 1].map((rank) => ({ rank, sum: 6, code: 'ERR_PEER_LOST', ranks: [2], rest: 3 })),
  );
});

test('reproducible reduces in rank order, on the card that deviceIndex names', SLOW, async () => {
  const reports = await reportsOf([onCards('hccl', cli('run -n 3', program('rounding.mjs')))]);
  expect(reports).toEqual([0, 1, 2].map((rank) => ({ rank, card: 4 + rank, sums: [2 ** 24] })));
});
