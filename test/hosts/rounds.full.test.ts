// Over TCP, the thread that waits for a round of the check reads it, unless that thread sleeps.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { rankOf } from '../faults/support.js';
import { countHosts, onNetwork } from '../gloo/layouts.js';
import { hasGloo } from '../support/gloo.js';
import { startJob, type Context } from '../support/job.js';
import { sleepsDuring } from '../support/threads.js';
import { canMakeHosts, startNetwork } from './network.js';

const sumOfOnes = ({ communicator }: Context) => communicator.allreduce(1);

async function startOn(layout: string) {
  const network = await startNetwork({ count: countHosts(layout) });
  return startJob(layout.length, onNetwork(network, layout, { timeout: 20_000 }));
}

describe.skipIf(!hasGloo || !canMakeHosts)('between hosts', () => {
  test("a round that comes before its call does not wake the mesh's thread", async () => {
    const job = await startOn('ab');
    const [early, late] = [rankOf(job, 0), rankOf(job, 1)];
    const calls = 200;
    const sleeps = await sleepsDuring(late, 'coll-mesh', async () => {
      for (let call = 0; call < calls; call++) {
        const sums = [early.run(sumOfOnes), sleep(5).then(() => late.run(sumOfOnes))];
        expect(await Promise.all(sums)).toEqual([2, 2]);
      }
    });
    expect(sleeps).toBeLessThan(calls / 2);
  });

  // Ten ranks need two stages.
  test.for(['ab', 'aab', 'abababcabc'])(
    'ranks on hosts %s sleep until the rounds of two communicators come, in either order',
    async (layout) => {
      const job = await startOn(layout);
      const sums = await job.run(async ({ communicator, rank, size }) => {
        const both = [communicator, (await communicator.split({ color: 0 }))!];
        const seen = new Set();
        for (let step = 0; step < 4 * size; step++) {
          const callOn = async (index: number) => {
            const delay = rank === step % size ? 5 * (1 + ((step + index) % 2)) : 0;
            await new Promise((resolve) => setTimeout(resolve, delay));
            seen.add(await both[index]!.allreduce(1));
          };
          await Promise.all([callOn(0), callOn(1)]);
        }
        return [...seen];
      });
      expect(sums).toEqual(Array(layout.length).fill([layout.length]));
    },
  );
});
