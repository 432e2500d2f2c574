// MPI libraries that the backend must refuse. These tests compile their own, so they need no MPI.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startJob } from '../support/job.js';
import { ROOT } from '../support/processes.js';

function libraryPath(): string {
  const folder = mkdtempSync(join(tmpdir(), 'collectives-mpi-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return join(folder, 'libmpi.so');
}

/** A library that gives this description of itself, and has these other functions. */
function compile(description: string, functions = ''): string {
  const input = `#include <stdio.h>
    #include <stdlib.h>
    int MPI_Get_library_version(char* text, int* length) {
      *length = sprintf(text, "%s", ${JSON.stringify(description)});
      return 0;
    }
    ${functions}`;
  const path = libraryPath();
  execFileSync('cc', ['-shared', '-fPIC', '-x', 'c', '-', '-o', path], { input });
  return path;
}

/** An MPICH whose functions do nothing, except that MPI_Init_thread runs `statement`. */
function mpichThatStartsBy(statement: string): string {
  const names =
    readFileSync(join(ROOT, 'native/backends/ccl/mpi/api.h'), 'utf8').match(/(?<=")MPI_\w+/g) ?? [];
  const stubs = names.map(
    (name) => `int ${name}(void) { ${name === 'MPI_Init_thread' ? statement : 'return 0'}; }`,
  );
  const explain =
    'int MPI_Error_string(int status, char* text) { return !sprintf(text, "no NIC"); }';
  return compile('MPICH Version: 4.0.2', [...stubs, explain].join('\n'));
}

async function joinWith(path: string) {
  const job = await startJob(1, { join: false, env: { COLLECTIVES_MPI_PATH: join(path, '..') } });
  const [result] = await job.settle(async ({ api }) => void (await api.init({ backend: 'mpi' })));
  const [exit] = await job.finish();
  return { ...result?.error, exitStatus: exit?.status };
}

test.each([
  ['Some MPI 1.0', '(Some MPI 1.0) has an unknown ABI'],
  ['Wrapper 2\nover MPICH Version: 4.0', '(Wrapper 2) has an unknown ABI'],
  ['MPICH Version:\t4.0.2\n', 'MPI_Initialized'],
])('a library that says %j and does nothing else is refused', async (description, cause) => {
  const path = compile(description);
  const { code, message } = await joinWith(path);
  expect(code).toBe('ERR_UNAVAILABLE');
  expect(message).toContain(path);
  expect(message).toContain(cause);
});

test('a broken library is an error, and no other is tried', async () => {
  const path = libraryPath();
  writeFileSync(path, 'not a library');
  expect(await joinWith(path)).toMatchObject({
    code: 'ERR_UNAVAILABLE',
    message: expect.stringContaining(path),
  });
});

test("a library's failure to start is reported in its own words", async () => {
  expect(await joinWith(mpichThatStartsBy('return 16'))).toMatchObject({
    code: 'ERR_BACKEND',
    status: 16,
    message: expect.stringMatching(/MPI_Init_thread.*no NIC/),
    exitStatus: 0,
  });
});

test('a library that ends the process is not reported as a closed communicator', async () => {
  const result = await joinWith(mpichThatStartsBy('exit(9)'));
  expect(result).toMatchObject({ name: 'RankExited', exitStatus: 9 });
});

test('connect refuses the backend', async () => {
  const job = await startJob(1, { join: false });
  const [failure] = await job.run(({ api, failureOf }) =>
    failureOf(api.connect({ id: api.createId(), rank: 0, size: 1, backend: 'mpi' })),
  );
  expect(failure).toMatchObject({
    code: 'ERR_INVALID_ARGUMENT',
    message: expect.stringContaining('init()'),
  });
});
