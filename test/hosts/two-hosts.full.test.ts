import { describe, expect, test } from 'vitest';
import { condaMpi, installPrefix, systemMpich, systemOpenMpi } from '../support/programs.mjs';
import { cutDuringCalls, expectToWork, startByVariables, startUnderMpirun } from './jobs.js';
import { canMakeHosts, startNetwork } from './network.js';

const MPIS = {
  "the system's Open MPI": systemOpenMpi(),
  'Open MPI 5': condaMpi('openmpi5', installPrefix),
  "the system's MPICH": systemMpich(),
  MPICH: condaMpi('mpich5', installPrefix),
  'Intel MPI': condaMpi('intelmpi', installPrefix),
  MVAPICH: condaMpi('mvapich', installPrefix),
};

describe.skipIf(!canMakeHosts)('two hosts', { timeout: 120_000 }, () => {
  test.for(['bkcl', 'hccl'] as const)(
    'on %s notice a cut link by the host timeout',
    async (vendor) => {
      const network = await startNetwork();
      const job = await startByVariables(network, vendor);
      await expectToWork(job, vendor);
      const { codes, milliseconds } = await cutDuringCalls(network, job);
      expect(codes).toEqual(Array(4).fill('ERR_PEER_LOST'));
      expect(milliseconds).toBeLessThan(45_000);
    },
  );

  describe.each(Object.entries(MPIS))('under %s', (_, mpi) => {
    if (!mpi) return test.skip('which is not installed');

    test('run a job to its end', async () => {
      const job = await startUnderMpirun(await startNetwork(), mpi);
      await expectToWork(job, 'mpi');
      expect(await job.finish(), job.stderr).toEqual(Array(4).fill({ status: 0, signal: null }));
    });

    test('end though one rank leaves long after the other', async () => {
      const job = await startUnderMpirun(await startNetwork(), mpi, undefined, 1);
      await job.run(async ({ communicator, rank }) => {
        await communicator.allreduce(new Float32Array(100_000));
        if (rank === 1) setTimeout(() => {}, 500);
      });
      expect(await job.finish(), job.stderr).toEqual(Array(2).fill({ status: 0, signal: null }));
    });

    test('time out inside MPI when the link is cut, with check: false', async () => {
      const network = await startNetwork();
      const options = { check: false, timeout: 4000, joinTimeout: 40_000 };
      const job = await startUnderMpirun(network, mpi, options);
      const { codes, milliseconds } = await cutDuringCalls(network, job);
      expect(codes).toEqual(Array(4).fill('ERR_TIMEOUT'));
      expect(milliseconds).toBeLessThan(12_000);
    });
  });
});
