import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { startJob } from '../support/job.js';
import { allBut, on, rankOf, type TestedBackend } from './support.js';

/** Eight ranks wait for a ninth, half of them in Sync calls, on under 5% of one core. */
export async function waitForSleeper(backend: TestedBackend, milliseconds: number): Promise<void> {
  // A host has eight cards, so there seven stand for eight.
  const size = backend === 'bkcl' || backend === 'hccl' ? 8 : 9;
  const job = await startJob(size, on(backend));
  await job.run(({ communicator }) => communicator.allreduce(1));
  const waits = allBut(job, 0).map((waiter) =>
    waiter.run(async ({ communicator, rank }) => {
      const before = process.cpuUsage();
      const sum = rank % 2 ? communicator.allreduceSync(1) : await communicator.allreduce(1);
      const { user, system } = process.cpuUsage(before);
      return { sum, used: (user + system) / 1000 };
    }),
  );
  await sleep(milliseconds);
  await rankOf(job, 0).run(({ communicator }) => communicator.allreduce(1));
  const outcomes = await Promise.all(waits);
  expect(outcomes.map(({ sum }) => sum)).toEqual(Array(size - 1).fill(size));
  const used = outcomes.reduce((total, outcome) => total + outcome.used, 0);
  expect((used * 8) / outcomes.length).toBeLessThan(0.05 * milliseconds);
}
