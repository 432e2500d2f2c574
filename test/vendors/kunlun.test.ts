// Where Kunlun's libraries differ from what a reader of NCCL would expect.
import { expect, test } from 'vitest';
import { startJob } from '../support/job.js';
import { onStandIn, type Probe } from './stand-in.js';

test('float64 and uint8 reductions are never tried', async () => {
  const job = await startJob(2, onStandIn('bkcl'));
  const seen = await job.run(async ({ communicator, require }) => {
    const { callsSince, report } = require('../sim/probe.cjs') as Probe;
    const before = report().calls;
    const doubles = await communicator.allreduce(new Float64Array(100).fill(1.5));
    const bytes = await communicator.allreduce(new Uint8Array(100).fill(2));
    return [doubles[99], bytes[99], callsSince(before).bkcl_all_reduce ?? 0];
  });
  expect(seen).toEqual(Array(2).fill([3, 4, 0]));
});
