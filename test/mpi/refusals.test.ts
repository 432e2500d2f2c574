// These need no MPI.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startJob } from '../support/job.js';

/** What joining says with this as the MPI library: one that describes itself, or not a library. */
async function failureWith(description: string | undefined) {
  const folder = mkdtempSync(join(tmpdir(), 'collectives-mpi-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const path = join(folder, 'libmpi.so');
  if (description === undefined) writeFileSync(path, 'not a library');
  else {
    const input = `#include <stdio.h>
      int MPI_Get_library_version(char* text, int* length) {
        *length = sprintf(text, "%s", ${JSON.stringify(description)});
        return 0;
      }`;
    execFileSync('cc', ['-shared', '-fPIC', '-x', 'c', '-', '-o', path], { input });
  }
  const job = await startJob(1, { join: false, env: { COLLECTIVES_MPI_PATH: folder } });
  const [failure] = await job.run(({ api, failureOf }) => failureOf(api.init({ backend: 'mpi' })));
  expect(failure).toMatchObject({
    code: 'ERR_UNAVAILABLE',
    message: expect.stringContaining(path),
  });
  return failure?.message;
}

test.each([
  ['Some MPI 1.0', '(Some MPI 1.0) has an unknown ABI'],
  ['Wrapper 2\nover MPICH Version: 4.0', '(Wrapper 2) has an unknown ABI'],
  ['MPICH Version:\t4.0.2\n', 'MPI_Initialized'],
])('a library that says %j and does nothing else is refused', async (description, cause) => {
  expect(await failureWith(description)).toContain(cause);
});

test('a broken library is an error, and no other is tried', async () => {
  expect(await failureWith(undefined)).toContain('file too short');
});

test('connect refuses the backend', async () => {
  const job = await startJob(1, { join: false });
  const [failure] = await job.run(({ api, failureOf }) =>
    failureOf(api.connect({ id: api.createId(), rank: 0, size: 1, backend: 'mpi' })),
  );
  expect(failure).toMatchObject({
    code: 'ERR_INVALID_ARGUMENT',
    message: expect.stringContaining('init'),
  });
});
