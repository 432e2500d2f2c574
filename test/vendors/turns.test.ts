// Communicators that share a card also share its hardware queues, in which order matters.
import { describe, expect, test } from 'vitest';

import { simEnvironment } from '../sim/index.mjs';
import { startJob } from '../support/job.js';

const CLEAN = { status: 0, signal: null };
const SIZE = 3;
const timeout = 20_000;

describe.for([true, false])('on hccl with check: %s', (check) => {
  test('more communicators than queues run collectives and messages at once', async () => {
    const job = await startJob(SIZE, { env: simEnvironment('hccl'), options: { check, timeout } });
    const results = await job.run(async ({ communicator, rank, size }) => {
      const splits = Array.from({ length: 6 }, () => communicator.split({ color: 0 }));
      const groups = [communicator, ...(await Promise.all(splits))];
      const work = groups.map(async (group, index) => {
        let total = 0;
        for (let step = 0; step < 10; step++) {
          const [received] = await Promise.all([
            group.recv(new Float32Array(1), { from: (rank + size - 1) % size }),
            group.send(Float32Array.of(index + rank), { to: (rank + 1) % size }),
          ]);
          total += (await group.allreduce(received))[0]!;
        }
        return total;
      });
      return Promise.all(work);
    });
    expect(results).toEqual(Array(SIZE).fill([30, 60, 90, 120, 150, 180, 210]));
    expect(await job.finish()).toEqual(Array(SIZE).fill(CLEAN));
  });
});
