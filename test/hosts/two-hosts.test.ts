import { describe, expect, test } from 'vitest';
import { hasGloo } from '../support/gloo.js';
import { systemOpenMpi } from '../support/programs.mjs';
import { cutDuringCalls, expectToWork, startByVariables, startUnderMpirun } from './jobs.js';
import { canMakeHosts, startNetwork } from './network.js';

describe.skipIf(!canMakeHosts)('two hosts whose names resolve to loopback', () => {
  test('run a job on mpi, which fails by its timeout when the link is cut', async ({ skip }) => {
    const mpi = systemOpenMpi() ?? skip('Open MPI is not installed');
    const network = await startNetwork();
    const job = await startUnderMpirun(network, mpi, { timeout: 4000, joinTimeout: 40_000 });
    await expectToWork(job, 'mpi');
    const { codes, milliseconds } = await cutDuringCalls(network, job);
    expect(codes).toEqual(Array(4).fill('ERR_TIMEOUT'));
    expect(milliseconds).toBeLessThan(12_000);
  });

  test("run a job on a vendor's stand-in", async () => {
    const job = await startByVariables(await startNetwork(), 'bkcl');
    await expectToWork(job, 'bkcl');
    expect(await job.finish()).toEqual(Array(4).fill({ status: 0, signal: null }));
  });

  test.skipIf(!hasGloo)('get gloo with no cards and no mpirun', async () => {
    await expectToWork(await startByVariables(await startNetwork()), 'gloo');
  });

  test('are told to use gloo if they ask for cpu', async () => {
    const job = await startByVariables(await startNetwork(), undefined, { join: false });
    const failures = await job.run(({ api, failureOf }) => failureOf(api.init({ backend: 'cpu' })));
    const refusal = {
      code: 'ERR_UNAVAILABLE',
      message: expect.stringContaining('the gloo backend'),
    };
    expect(failures).toMatchObject(Array(4).fill(refusal));
  });
});
