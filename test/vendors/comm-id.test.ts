// HCCL_COMM_ID replaces the id of a process's first communicator, so a wrong one would hang it.
import { expect, test } from 'vitest';

import { simEnvironment } from '../sim/index.mjs';
import { startJob } from '../support/job.js';

const LOCAL = '127.0.0.1:5555';

async function joinWith(values: (string | undefined)[]) {
  const env = (rank: number) => ({ ...simEnvironment('hccl'), HCCL_COMM_ID: values[rank] });
  const job = await startJob(values.length, { env, join: false });
  return job.settle(async ({ api }) => (await api.init()).allreduce(1));
}

test("an address of rank 0's host, the same on all ranks, is accepted", async () => {
  expect(await joinWith([LOCAL, LOCAL])).toEqual([{ value: 2 }, { value: 2 }]);
});

test.for([
  [[LOCAL, undefined], [1], 'would send rank 1 elsewhere'],
  [['127.0.0.1', '127.0.0.1'], [0], 'not of the form IP:PORT'],
  // HCCL does not resolve host names.
  [['localhost:5555', 'localhost:5555'], [0], "not an address of rank 0's host"],
] as const)('%j is refused on every rank', async ([values, ranks, reason]) => {
  const error = { code: 'ERR_RENDEZVOUS', ranks, message: expect.stringContaining(reason) };
  expect(await joinWith([...values])).toMatchObject([{ error }, { error }]);
});
