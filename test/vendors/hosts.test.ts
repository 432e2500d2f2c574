// HCCL needs the same number of consecutive ranks on each host. BKCL does not.
import { expect, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { startJob } from '../support/job.js';
import type { Vendor } from './stand-in.js';

/** One rank for each letter, on the host that it names. */
const startOn = (vendor: Vendor, hosts: string, join: 'init' | false = 'init') =>
  startJob(hosts.length, {
    join,
    env: (rank) => ({
      ...simEnvironment(vendor, { host: hosts[rank] }),
      COLLECTIVES_TOKEN: 'known to both hosts',
    }),
  });

test('hccl refuses a split that it cannot serve, and the parent goes on', async () => {
  const job = await startOn('hccl', 'aabb');
  const uneven = await job.settle(async ({ communicator, rank }) => {
    const child = await communicator.split({ color: rank === 3 ? undefined : 0 });
    return child?.size;
  });
  const interleaved = await job.settle(async ({ communicator, rank }) => {
    await communicator.split({ color: 0, key: rank % 2 });
  });
  const refusal = (words: string) => ({
    error: expect.objectContaining({
      code: 'ERR_INVALID_ARGUMENT',
      message: expect.stringContaining(words),
    }),
  });
  expect(uneven.slice(0, 3)).toEqual([0, 1, 2].map(() => refusal('same number of ranks')));
  expect(interleaved).toEqual(job.ranks.map(() => refusal('consecutive ranks')));

  const sums = await job.run(async ({ communicator, rank }) => {
    const across = await communicator.split({ color: rank % 2 });
    return [await communicator.allreduce(rank), await across!.allreduce(rank)];
  });
  expect(sums).toEqual([2, 4, 2, 4].map((sum) => [6, sum]));
  expect(await job.finish()).toEqual(job.ranks.map(() => ({ status: 0, signal: null })));
});

test('hccl refuses to join interleaved hosts, which bkcl serves', async () => {
  const sum = async (vendor: Vendor) =>
    (await startOn(vendor, 'aba', false)).settle(({ api, rank }) => api.allreduce(rank));
  for (const { error } of await sum('hccl')) expect(error?.message).toContain('consecutive ranks');
  expect(await sum('bkcl')).toEqual([0, 1, 2].map(() => ({ value: 3 })));
});
