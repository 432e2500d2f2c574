// Communicators that share a card also share its hardware queues, in which order matters.
import { describe, expect, test } from 'vitest';

import { simEnvironment } from '../sim/index.mjs';
import { startJob } from '../support/job.js';

const CLEAN = { status: 0, signal: null };
const timeout = 30_000;

test.for([
  ['hccl', true],
  ['hccl', false],
  ['bkcl', true],
] as const)('%s with check: %s keeps seven communicators busy at once', async ([vendor, check]) => {
  const job = await startJob(3, { env: simEnvironment(vendor), options: { check, timeout } });
  const results = await job.run(async ({ communicator, rank, size }) => {
    const splits = Array.from({ length: 6 }, () => communicator.split({ color: 0 }));
    const groups = [communicator, ...(await Promise.all(splits))];
    const work = groups.map(async (group, index) => {
      let total = 0;
      for (let step = 0; step < 10; step++) {
        const [received] = await Promise.all([
          group!.recv(new Float32Array(100), { from: (rank + size - 1) % size }),
          group!.send(new Float32Array(100).fill(index + rank), { to: (rank + 1) % size }),
        ]);
        total += (await group!.allreduce(received))[0]!;
      }
      return total;
    });
    return Promise.all(work);
  });
  expect(results).toEqual(Array(3).fill([30, 60, 90, 120, 150, 180, 210]));
  expect(await job.finish()).toEqual(Array(3).fill(CLEAN));
});

describe('on hccl, whose communicators share a thread', () => {
  test('ranks may connect to several groups at once, in any order', async () => {
    const job = await startJob(2, { env: simEnvironment('hccl'), join: false });
    const ids = await job.ranks[0]!.run(({ api }) => [1, 2, 3, 4].map(() => api.createId()));
    const sums = await job.run(({ api, rank, size }, ids) => {
      const sumIn = async (id: string) => {
        const group = await api.connect({ id, rank, size, deviceIndex: rank, timeout: 30_000 });
        return (await group.allreduce(new Float32Array(100).fill(ids.indexOf(id))))[0];
      };
      return Promise.all((rank === 0 ? ids : ids.toReversed()).map(sumIn));
    }, ids);
    expect(sums).toEqual([
      [0, 2, 4, 6],
      [6, 4, 2, 0],
    ]);
    expect(await job.finish()).toEqual([CLEAN, CLEAN]);
  });

  test('a call that waits for a late rank holds up no other communicator', async () => {
    const options = { check: false, timeout };
    const job = await startJob(2, { env: simEnvironment('hccl'), options });
    const sums = await job.run(async ({ communicator, rank }) => {
      const other = await communicator.split({ color: 0 });
      const start = () => communicator.allreduce(Float32Array.of(1));
      const early = rank === 0 ? start() : undefined;
      const between = await other!.allreduce(Float32Array.of(2));
      return [...between, ...(await (early ?? start()))];
    });
    expect(sums).toEqual(Array(2).fill([4, 2]));
    expect(await job.finish()).toEqual([CLEAN, CLEAN]);
  });
});

test('on bkcl, a communicator that is stuck in the library lets the others launch', async () => {
  const job = await startJob(2, { env: simEnvironment('bkcl'), options: { timeout } });
  const results = await job.run(async ({ communicator, require, failureOf, sleep }) => {
    const standIn = require('../sim/probe.cjs') as typeof import('../sim/probe.cjs');
    const [stuck, other] = await Promise.all([0, 1].map(() => communicator.split({ color: 0 })));
    const floats = (value: number) => new Float32Array(100).fill(value);
    standIn.inject({ call: 'bkcl_all_reduce', effect: 'hang' });
    const failure = failureOf(stuck!.allreduce(floats(1)));
    while (standIn.report().faultsFired === 0) await sleep(5);
    await other!.barrier();
    stuck!.abort();
    return [(await failure).code, (await other!.allreduce(floats(2)))[0]];
  });
  expect(results).toEqual(Array(2).fill(['ERR_ABORTED', 4]));
});
