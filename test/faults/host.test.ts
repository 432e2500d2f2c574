// What a job takes from its host, and what it leaves there.
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { useFolder } from '../support/commands.js';
import { startJob, type Context } from '../support/job.js';
import { waitForSleeper } from './idling.js';
import { BACKENDS, expectBlame, on, rankOf } from './support.js';

const MOUNT = 'mount -t tmpfs -o size=1m small /dev/shm && exec "$@"';
const WITH_SMALL_SHM = ['unshare', '--map-root-user', '--mount', 'sh', '-c', MOUNT, 'sh'];
const canMount = spawnSync(WITH_SMALL_SHM[0]!, [...WITH_SMALL_SHM.slice(1), 'true']).status === 0;

async function reduceMegabytes({ communicator }: Context) {
  const arrays = [new Int32Array(2 ** 20), communicator.alloc('int32', 2 ** 20)];
  for (const data of arrays) await communicator.allreduce(data.fill(1));
  return arrays.map((data) => [data[0], data.at(-1)]).flat();
}

function filesInUse(pid: number): string {
  const folder = `/proc/${pid}/fd`;
  const open = readdirSync(folder).map((name) => readlinkSync(`${folder}/${name}`));
  return open.join('\n') + readFileSync(`/proc/${pid}/maps`, 'utf8');
}

describe.each(BACKENDS)('%s', (backend) => {
  const TMPDIR = useFolder();

  test('a job keeps nothing in /dev/shm or the temporary folder, even when killed', async () => {
    const job = await startJob(2, on(backend, {}, { env: { TMPDIR } }));
    await job.run(reduceMegabytes);
    for (const { pid } of job.ranks) expect(filesInUse(pid)).not.toContain('/dev/shm');
    await job.kill();
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  test('memory that cannot be had is an error, after which the job goes on', async () => {
    const job = await startJob(2, on(backend));
    const codes = await job.run(async ({ communicator, failureOf }) => {
      const failures = [];
      // Together they would pass the end of any file.
      for (let times = 0; times < 1100; times++) {
        failures.push(await failureOf(() => communicator.alloc('float64', 2 ** 50)));
      }
      return [...new Set(failures.map(({ code }) => code))];
    });
    expect(codes.flat()).toEqual(Array(2).fill('ERR_OUT_OF_MEMORY'));
    expect((await job.run(reduceMegabytes)).flat()).toEqual(Array(8).fill(2));
  });
});

test.skipIf(!canMount)('a /dev/shm of 1 MB makes no difference, and stays empty', async () => {
  const job = await startJob(3, on('cpu', {}, { prefix: WITH_SMALL_SHM }));
  expect((await job.run(reduceMegabytes)).flat()).toEqual(Array(12).fill(3));
  for (const { pid } of job.ranks) expect(readdirSync(`/proc/${pid}/root/dev/shm`)).toEqual([]);
});

// A limit on the size of files makes the kernel refuse shared pages.
describe('when the kernel refuses shared memory', () => {
  test('alloc() throws, where a lazy mapping would bring SIGBUS', async () => {
    const job = await startJob(2, on('cpu', {}, { prefix: ['prlimit', '--fsize=20000000'] }));
    const failure = await rankOf(job, 1).run(({ communicator, failureOf }) =>
      failureOf(() => communicator.alloc('uint8', 30_000_000).fill(1)),
    );
    expect(failure.code).toBe('ERR_OUT_OF_MEMORY');
    expect((await job.run(reduceMegabytes)).flat()).toEqual(Array(8).fill(2));
  });

  test('joining fails on every rank, and names the one that is short', async () => {
    const job = await startJob(3, { join: false, prefix: ['prlimit', '--fsize=4096'] });
    const failures = await job.run(({ api, failureOf }) => failureOf(api.init({ backend: 'cpu' })));
    expectBlame(failures, 'ERR_OUT_OF_MEMORY', [0]);
  });
});

test('ranks that wait for a sleeper use next to no CPU', () => waitForSleeper('cpu', 2500));
