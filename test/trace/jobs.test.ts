// Traces of real jobs.
import { readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { on } from '../faults/support.js';
import { folderWith } from '../launch/support.js';
import { hasGloo } from '../support/gloo.js';
import { startJob } from '../support/job.js';
import {
  CONTROL,
  expectOneWarning,
  expectStraggler,
  merge,
  runSteps,
  trace,
  tracedJob,
} from './support.js';

test('a late rank is named on cpu, and a name stays text on the screen', async () => {
  const traced = await tracedJob(4, 'cpu');
  await expectStraggler(traced);
  const { stdout } = await trace(traced.folder);
  expect(stdout).toContain('The straggler is rank 2');
  expect(stdout).toContain(String.raw`\u000a\u001b[31m\u009b`);
  expect(stdout).not.toMatch(CONTROL);
});

test.skipIf(!hasGloo)('a late rank is named on gloo across two hosts', async () => {
  expect((await expectStraggler(await tracedJob(4, 'gloo'))).clockErrorMs).toBeGreaterThan(0);
});

test('with no rank late, none is named', async () => {
  const { job, folder } = await tracedJob(4, 'cpu');
  await runSteps(job, null);
  expect((await merge(folder)).summary.straggler).toBeNull();
});

test('a killed rank loses at most its last second', async () => {
  const { job, folder } = await tracedJob(1, 'cpu');
  await job.run(({ communicator }) => {
    for (let index = 0; index < 5; index++) communicator.barrierSync();
  });
  await sleep(1000);
  await job.kill();
  const { summary } = await merge(folder);
  expect(summary.ranks).toMatchObject([{ state: 'cut short', calls: 5 }]);
  expect(summary.notes.join()).toContain('rank 0 was cut short');
});

test('a disk that fills costs one warning, and not the job', async () => {
  // The limit must leave room for the rank's shared memory.
  const { job, folder } = await tracedJob(1, 'cpu', { prefix: ['prlimit', '--fsize=4000000'] });
  await expectOneWarning(job);
  expect((await trace(folder)).stdout).toMatch(/cut short[^]*barrier/);
});

test('a folder is made with its parents, by all ranks at once', async () => {
  const folder = join(folderWith({}), 'a/b/traces/');
  await startJob(2, on('cpu', {}, { env: { COLLECTIVES_TRACE: folder } }));
  expect(readdirSync(folder)).toHaveLength(2);
});

test.each(['file/traces', '/proc/traces'])('the folder %s is refused', async (folder) => {
  const env = { COLLECTIVES_TRACE: resolve(folderWith({ file: '' }), folder) };
  await expect(startJob(1, on('cpu', {}, { env }))).rejects.toMatchObject({
    code: 'ERR_INVALID_ARGUMENT',
    message: expect.stringContaining('COLLECTIVES_TRACE must name a folder') as string,
  });
});
