// Tests of the `mpi` backend that must pass under each real mpirun. openmpi.test.ts declares them
// for the system's Open MPI, and families.full.test.ts for the other MPIs.
import { describe, expect, test } from 'vitest';
import { startJob, useJob, type JobOptions } from '../support/job.js';
import { execute } from '../support/processes.js';
import type { systemOpenMpi } from '../support/programs.mjs';
import { readOutOfBounds } from '../support/webassembly.js';

export type Mpi = NonNullable<ReturnType<typeof systemOpenMpi>>;

/** The launchers of these MPIs do not give their library's version. */
const TITLES: Record<string, string> = { intelmpi: 'Intel(R) MPI', mvapich: 'MVAPICH' };

/** The options of a job that this MPI's launcher starts. */
export function under(mpi: Mpi, size: number, { env, options, ...rest }: JobOptions = {}) {
  return {
    launcher: mpi.command(size),
    // Short arrays would travel in the consistency check, and these tests are about MPI.
    env: { COLLECTIVES_INTERNAL_NO_INLINE: '1', ...mpi.env, ...env },
    options: { backend: 'mpi', ...options },
    ...rest,
  } satisfies JobOptions;
}

/** Runs a module, in which `comm` has joined, on two ranks. */
function runProgram(mpi: Mpi, source: string) {
  const program = `const comm = await (await import('node-collectives')).init(); ${source}`;
  return execute([...mpi.command(2), process.execPath, '--input-type=module', '-e', program], {
    env: { ...mpi.env, COLLECTIVES_BACKEND: 'mpi', COLLECTIVES_INTERNAL_NO_INLINE: '1' },
  });
}

export function launcherTests(mpi: Mpi): void {
  describe('a job of three ranks', () => {
    const job = useJob(3, under(mpi, 3));

    test("loads its launcher's own library", async () => {
      const { stdout } = await execute([mpi.mpirun, '--version'], { env: mpi.env });
      const [number] = /\d+\.\d+\.\d+/.exec(stdout) ?? [stdout];
      const expected = TITLES[mpi.name] ?? number;
      const versions = await job.run(({ communicator, require }) =>
        require('../../dist/api/internals.js').versionOf(communicator),
      );
      expect(versions).toEqual(Array(3).fill(expect.stringContaining(expected)));
    });

    test('reduces with MPI where it can, and composes the rest', async () => {
      const routes = await job.run(async ({ communicator, require }) => {
        await communicator.allreduce(new Float32Array(8));
        await communicator.allreduce(new Uint16Array(8), { dtype: 'bfloat16' });
        const { routeOf } = require('../../dist/api/internals.js');
        return ['float32', 'bfloat16'].map((dtype) => routeOf(communicator, dtype, 'sum'));
      });
      expect(routes).toEqual(Array(3).fill(['native', 'composed']));
    });

    test('names the rank that disagrees, writes nothing and goes on', async () => {
      const seen = await job.run(async ({ communicator, rank, failureOf }) => {
        const data = new Float32Array(rank === 1 ? 3 : 2).fill(7);
        const { code, ranks } = await failureOf(communicator.allreduce(data));
        return { code, ranks, first: data[0], next: await communicator.allreduce(rank) };
      });
      expect(seen).toEqual(Array(3).fill({ code: 'ERR_MISMATCH', ranks: [1], first: 7, next: 3 }));
    });

    test('splits two communicators at once, in opposite orders', async () => {
      const sums = await job.run(async ({ communicator, rank }) => {
        const parents = [await communicator.split({ color: 0 }), communicator];
        if (rank === 1) parents.reverse();
        const children = await Promise.all(parents.map((it) => it?.split({ color: 0 })));
        return Promise.all(children.map((it) => it?.allreduce(rank)));
      });
      expect(sums).toEqual(Array(3).fill([3, 3]));
    });

    test("leaves WebAssembly's bounds checks working", async () => {
      const names = await job.run(readOutOfBounds);
      expect(names).toEqual(Array(3).fill('RuntimeError'));
    });
  });

  test.each([true, false])('a call times out, with check: %s', async (check) => {
    const options = { check, timeout: 1500, joinTimeout: 40_000 };
    const job = await startJob(2, under(mpi, 2, { options }));
    const failure = await job.ranks[0]?.run(({ communicator, failureOf }) =>
      failureOf(communicator.allreduce(new Float32Array(2 ** 18))),
    );
    expect(failure).toMatchObject({ code: 'ERR_TIMEOUT', ranks: [1] });
    // MPI is left with a call that it cannot cancel, which must not keep the job alive.
    await job.finish();
  });

  test('a rank that exits with an error ends the job with that status', async () => {
    const { status } = await runProgram(
      mpi,
      'if (comm.rank === 1) process.exit(7); setInterval(() => {}, 1000);',
    );
    // Intel's launcher has one status for every job whose other ranks it had to kill.
    expect(status).toBe(mpi.name === 'intelmpi' ? 255 : 7);
  });

  test('a job can close, join again and leave by process.exit(0)', async () => {
    const { status, stdout, stderr } = await runProgram(
      mpi,
      `await comm.close();
       const again = await (await import('node-collectives')).init();
       console.log('sum', await again.allreduce(again.rank + 1));
       process.exit(0);`,
    );
    expect({ status, stdout }, stderr).toEqual({ status: 0, stdout: 'sum 3\nsum 3\n' });
  });
}
