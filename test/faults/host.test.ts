// What a job takes from its host, and what it leaves there.
import { spawnSync } from 'node:child_process';
import type * as Files from 'node:fs';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { useFolder } from '../support/commands.js';
import { startJob, type Context } from '../support/job.js';
import { waitForLateRank } from './scenarios.js';
import { BACKENDS, expectBlame, on, rankOf } from './support.js';

const MOUNT = 'mount -t tmpfs -o size=1m small /dev/shm && exec "$@"';
const WITH_SMALL_SHM = ['unshare', '--map-root-user', '--mount', 'sh', '-c', MOUNT, 'sh'];
const canMount = spawnSync(WITH_SMALL_SHM[0]!, [...WITH_SMALL_SHM.slice(1), 'true']).status === 0;

async function reduceMegabytes({ communicator }: Context) {
  const arrays = [new Int32Array(2 ** 20), communicator.alloc('int32', 2 ** 20)];
  for (const data of arrays) await communicator.allreduce(data.fill(1));
  return arrays.map((data) => [data[0], data.at(-1)]).flat();
}

/** Rank 1 has only `spare` descriptors left. Resolves to the failure, if any. */
async function joinShort(
  { api, rank, require, failureOf }: Context,
  { id, spare }: { id: string; spare: number },
) {
  const { openSync, closeSync } = require('node:fs') as typeof Files;
  const held: number[] = [];
  if (rank === 1) {
    await failureOf(() => {
      for (;;) held.push(openSync('/dev/null', 'r'));
    });
  }
  held.splice(0, spare).forEach(closeSync);
  const joining = api.connect({ id, rank, size: 2, backend: 'cpu' }).then((it) => it.close());
  const failure = await joining.catch(() => failureOf(joining));
  held.forEach(closeSync);
  return failure;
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
      // There are enough attempts that their sizes together exceed the largest possible file
      // offset.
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

test('a rank that runs out of descriptors while joining is named, with the fix', async () => {
  const job = await startJob(2, on('cpu', {}, { prefix: ['prlimit', '--nofile=100'] }));
  const failures = [];
  // It starts at one spare descriptor, since with none the rank could not reach the rendezvous.
  for (let spare = 1; failures.length === 2 * (spare - 1); spare++) {
    const id = await rankOf(job, 0).run(({ api }) => api.createId());
    failures.push(...(await job.run(joinShort, { id, spare })).flatMap((it) => it ?? []));
  }
  expect(failures.length).toBeGreaterThan(4);
  for (const { ranks, message } of failures) {
    expect(ranks, message).toEqual([1]);
    expect(message).toContain('ulimit -n');
  }
});

test('ranks that wait for a late rank use next to no CPU', () => waitForLateRank('cpu', 2500));
