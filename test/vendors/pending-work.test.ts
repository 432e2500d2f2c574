// An error does not prove that queued work has stopped, and memory must outlive the work on it.
import { expect, test } from 'vitest';

import { simEnvironment } from '../sim/index.mjs';
import { startJob } from '../support/job.js';
import { NOTHING_HELD, reportsOf, type Probe } from './stand-in.js';

// The stand-ins exit with 70 if anything is destroyed under queued work.
const CLEAN = { status: 0, signal: null };

test.for([
  ['hccl', 'hcclRecv', 'a group of messages is half queued'],
  ['hccl', 'synEventQuery', 'a stream cannot be asked'],
  ['bkcl', 'xpu_wait', 'a stream cannot be awaited'],
] as const)('%s destroys nothing in use when %s fails, so that %s', async ([vendor, call]) => {
  const job = await startJob(2, { env: simEnvironment(vendor) });
  const errors = await job.run(async ({ communicator, rank, require, failureOf }, call) => {
    const [sent, received] = [0, 1].map(() => communicator.device!.alloc('float32', 4));
    (require('../sim/probe.cjs') as Probe).inject({ call, times: Infinity });
    const error = await failureOf(
      Promise.all([
        communicator.send(sent!, { to: 1 - rank }),
        communicator.recv(received!, { from: 1 - rank }),
      ]),
    );
    await communicator.close();
    return error;
  }, call);
  const error = { code: 'ERR_BACKEND', message: expect.stringContaining(call) };
  expect(errors).toMatchObject([error, error]);
  expect(await job.finish()).toEqual([CLEAN, CLEAN]);
});

test.for([
  ['hccl', ['synEventQuery']],
  ['bkcl', ['xpu_event_wait', 'xpu_wait']],
] as const)('%s releases what work has used once %s can answer again', async ([vendor, calls]) => {
  const job = await startJob(2, { env: simEnvironment(vendor) });
  const held = async () => (await reportsOf(job)).map((report) => report.held);
  await job.run(async ({ communicator, require, failureOf }, calls) => {
    const array = communicator.device!.alloc('float32', 4);
    await communicator.allreduce(array);
    await communicator.barrier();
    const faults = calls.map((call) => ({ call, times: Infinity }));
    (require('../sim/probe.cjs') as Probe).inject(...faults);
    await failureOf(communicator.allreduce(array));
    array.free();
    await communicator.close();
  }, calls);
  expect(await held()).toMatchObject([{ communicators: 1 }, { communicators: 1 }]);

  await job.run(({ require }) => (require('../sim/probe.cjs') as Probe).inject());
  await expect.poll(held, { timeout: 20_000 }).toEqual([NOTHING_HELD, NOTHING_HELD]);
  expect(await job.finish()).toEqual([CLEAN, CLEAN]);
});
