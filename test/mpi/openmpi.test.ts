import { describe, expect, test } from 'vitest';
import { conformance } from '../conformance/suite.js';
import { startJob } from '../support/job.js';
import { systemOpenMpi } from '../support/programs.mjs';
import { launcherTests, under } from './launcher.js';

const mpi = systemOpenMpi();

describe("the system's Open MPI", () => {
  if (!mpi) return test.skip('is not installed (apt install openmpi-bin)');

  launcherTests(mpi);
  conformance({ backend: 'mpi', size: 3, chunkBytes: 1024, start: () => under(mpi, 3) });

  test('serves a job of one rank with no launcher', async () => {
    const job = await startJob(1, { env: mpi.env, options: { backend: 'mpi' } });
    expect(await job.run(({ communicator }) => communicator.allreduce(5))).toEqual([5]);
    expect(await job.finish()).toEqual([{ status: 0, signal: null }]);
  });

  test('is refused to ranks that no MPI launcher started', async () => {
    const job = await startJob(2, { env: mpi.env, join: false });
    const failures = await job.run(({ api, failureOf }) => failureOf(api.init({ backend: 'mpi' })));
    for (const { message } of failures) expect(message).toContain('mpirun');
  });
});
