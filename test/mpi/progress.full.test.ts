// MPI sends only while it is called, so the package calls it between the program's calls too.
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { rankOf } from '../faults/support.js';
import { outputOf, useFolder } from '../support/commands.js';
import { startJob, type Context } from '../support/job.js';
import { execute } from '../support/processes.js';
import { condaMpi, installPrefix, systemOpenMpi } from '../support/programs.mjs';
import { sleepsDuring } from '../support/threads.js';
import { under, type Mpi } from './launcher.js';

const MPIS = {
  "the system's Open MPI": systemOpenMpi(),
  'Open MPI 5': condaMpi('openmpi5', installPrefix),
  MPICH: condaMpi('mpich5', installPrefix),
};

const folder = useFolder();

async function compile(name: string, output: string, mpi: Mpi) {
  const node = join(process.execPath, '../../include/node');
  const libraries = join(dirname(mpi.mpicc!), '../lib');
  const flags = ['-shared', '-fPIC', `-I${node}`, `-Wl,-rpath,${libraries}`];
  await outputOf([mpi.mpicc!, ...flags, `test/mpi/${name}.c`, '-o', output], { env: mpi.env });
}

/** Open MPI ends a long message with a short one, and completes the send before that has gone. */
function fullSocketTests(mpi: Mpi) {
  const preload = join(folder, `full-socket-${mpi.name}.so`);
  beforeAll(() => compile('full-socket', preload, mpi));

  const lastOf = async ({ communicator, rank }: Context, then: string) => {
    const other = await communicator.split({ color: 0 });
    const data = new Float32Array(2 ** 18).fill(rank + 1);
    await communicator.broadcast(data);
    if (then === 'aborts another communicator') other!.abort();
    if (then === 'makes another call') await communicator.barrier();
    if (then === 'closes') await Promise.all([other!.close(), communicator.close()]);
    return data.at(-1);
  };

  test.for(['goes idle', 'makes another call', 'aborts another communicator', 'closes'])(
    'a call ends on every rank though its root finds the socket full, and then %s',
    async (then) => {
      const env = {
        OMPI_MCA_pml: 'ob1',
        OMPI_MCA_btl: 'tcp,self',
        OMPI_MCA_opal_event_include: 'poll',
      };
      const options = under(mpi, 2, { env, options: { timeout: 10_000, joinTimeout: 40_000 } });
      const launcher = [...options.launcher, 'env', `LD_PRELOAD=${preload}`];
      const job = await startJob(2, { ...options, launcher });
      expect(await job.run(lastOf, then)).toEqual([1, 1]);
    },
  );
}

describe.each(Object.entries(MPIS))('%s', (_, mpi) => {
  if (!mpi?.mpicc) return test.skip('is not installed');
  if (mpi.family === 'openmpi') fullSocketTests(mpi);

  test('is left alone once every communicator has failed', async () => {
    const job = await startJob(2, under(mpi, 2));
    const probes = () => sleepsDuring(rankOf(job, 0), 'coll-library', () => sleep(500));
    expect(await probes()).toBeGreaterThan(0);
    await job.run(({ communicator }) => communicator.abort());
    await expect.poll(probes, { timeout: 10_000 }).toBe(0);
  });

  test('is not called once other code has finalised it', async () => {
    const addon = join(folder, `other-owner-${mpi.name}.node`);
    await compile('other-owner', addon, mpi);
    const program = `
      const finalize = require(process.argv[1]);
      require('node-collectives').allreduce(new Float32Array(100).fill(1)).then((sums) => {
        finalize();
        setTimeout(() => console.log(String(sums[0])), 200);
      });`;
    const { status, stdout, stderr } = await execute(
      [...mpi.command(2), process.execPath, '-e', program, addon],
      { env: { ...mpi.env, COLLECTIVES_BACKEND: 'mpi' } },
    );
    expect({ status, stdout }, stderr).toEqual({ status: 0, stdout: '2\n2\n' });
  });
});
