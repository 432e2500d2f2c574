import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hugeArrays } from '../conformance/huge.js';
import { conformance } from '../conformance/suite.js';
import { startJob } from '../support/job.js';
import { execute } from '../support/processes.js';
import { condaMpi, installPrefix, systemOpenMpi } from '../support/programs.mjs';
import { launcherTests, under, type Mpi } from './launcher.js';

const MPIS = {
  "the system's Open MPI": systemOpenMpi(),
  'Open MPI 5': condaMpi('openmpi5', installPrefix),
  MPICH: condaMpi('mpich5', installPrefix),
  'Intel MPI': condaMpi('intelmpi', installPrefix),
  MVAPICH: condaMpi('mvapich', installPrefix),
};

const HUGE_DEADLINE = 8 * 60_000;

function countsPastInt(mpi: Mpi): void {
  hugeArrays('mpi', () => under(mpi, 2));

  test('calls of more than 2^31 elements', { timeout: HUGE_DEADLINE }, async () => {
    const job = await startJob(2, under(mpi, 2, { deadline: HUGE_DEADLINE }));
    const seen = await job.run(async ({ communicator, rank }) => {
      const data = Buffer.alloc(2 ** 31 + 1025);
      // The period is a prime, so that a piece at a wrong offset fails the comparison.
      const tile = (shift: number) => Buffer.from(Array.from({ length: 101 }, (_, i) => i + shift));
      const fill = (shift: number) => {
        tile(shift).copy(data);
        for (let done = 101; done < data.length; done *= 2) data.copyWithin(done, 0, done);
      };
      const holds = (shift: number) =>
        data.subarray(0, 101).equals(tile(shift)) &&
        data.subarray(101).equals(data.subarray(0, -101));

      fill(rank);
      await communicator.allreduce(new Int8Array(data.buffer), { op: 'max' });
      const reduced = holds(1);
      fill(10 + rank);
      await communicator.broadcast(data);
      const broadcast = holds(10);
      fill(20 + rank);
      await (rank === 0
        ? communicator.send(data, { to: 1 })
        : communicator.recv(data, { from: 0 }));
      return { reduced, broadcast, sent: holds(20) };
    });
    expect(seen).toEqual(Array(2).fill({ reduced: true, broadcast: true, sent: true }));
  });
}

/**
 * Maps a page just past the end of the heap, so that the heap cannot grow. V8 does this by chance
 * in about one start in a hundred.
 */
const BLOCK_HEAP_GROWTH = `
  #include <stdlib.h>
  #include <sys/mman.h>
  #include <unistd.h>
  __attribute__((constructor)) static void block(void) {
    free(malloc(1));
    mmap(sbrk(0), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  }`;

function blockedHeapTest(mpi: Mpi): void {
  test('a process whose heap cannot grow survives loading the library', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'collectives-mpi-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const shim = join(folder, 'block-heap.so');
    execFileSync('cc', ['-shared', '-fPIC', '-x', 'c', '-', '-o', shim], {
      input: BLOCK_HEAP_GROWTH,
    });
    const program = `require('node-collectives').allreduce(1).then((sum) => console.log(sum))`;
    const rank = ['env', `LD_PRELOAD=${shim}`, process.execPath, '-e', program];
    const { status, stdout, stderr } = await execute([...mpi.command(2), ...rank], {
      env: { ...mpi.env, COLLECTIVES_BACKEND: 'mpi' },
    });
    expect({ status, stdout }, stderr).toEqual({ status: 0, stdout: '2\n2\n' });
  });
}

describe.each(Object.entries(MPIS))('%s', (_, mpi) => {
  if (!mpi) return test.skip('is not installed');

  const suite = (size: number, rest?: object) =>
    conformance({ backend: 'mpi', size, start: () => under(mpi, size), ...rest });
  // `npm test` already runs these two for the system's Open MPI.
  if (mpi.name !== 'openmpi') {
    launcherTests(mpi);
    suite(3, { chunkBytes: 1024 });
  }
  blockedHeapTest(mpi);
  suite(1);
  suite(2, { check: false });
  suite(5, { reproducible: true });

  // Our arithmetic is the same within a family, and each run takes gigabytes.
  if (['openmpi', 'mpich5'].includes(mpi.name)) countsPastInt(mpi);
});

describe("a library that is not the launcher's", () => {
  const { MPICH: mpich, 'Open MPI 5': openmpi } = MPIS;
  if (!mpich || !openmpi) return test.skip('needs MPICH and Open MPI 5');
  const folder = join(dirname(mpich.mpirun), '../lib');

  test('is passed over when it is of the other family', async () => {
    const job = await startJob(2, under(openmpi, 2, { env: { COLLECTIVES_MPI_PATH: folder } }));
    expect(await job.run(({ communicator }) => communicator.allreduce(2))).toEqual([4, 4]);
    await job.finish();
  });

  test('is refused when it has the standard ABI', async () => {
    const COLLECTIVES_MPI_PATH = mkdtempSync(join(tmpdir(), 'collectives-mpi-'));
    onTestFinished(() => rmSync(COLLECTIVES_MPI_PATH, { recursive: true }));
    symlinkSync(join(folder, 'libmpi_abi.so'), join(COLLECTIVES_MPI_PATH, 'libmpi.so'));
    const job = await startJob(2, under(mpich, 2, { env: { COLLECTIVES_MPI_PATH }, join: false }));
    const failures = await job.run(({ api, failureOf }) => failureOf(api.init({ backend: 'mpi' })));
    for (const { code, message } of failures) {
      expect(code).toBe('ERR_UNAVAILABLE');
      expect(message).toContain('the standard ABI');
    }
  });
});
