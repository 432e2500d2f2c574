// What a rank takes of its host follows what it holds, and running short is an error that says so.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startJob, type Context } from '../support/job.js';
import { DEADLINE, start } from '../support/processes.js';
import { expectBlame, on, rankOf } from './support.js';

function usage({ require }: Context) {
  const { readdirSync, readFileSync, readlinkSync, statSync } =
    require('node:fs') as typeof import('node:fs');
  const maps = readFileSync('/proc/self/maps', 'utf8').split('\n');
  const sizes = maps
    .filter((line) => line.includes('memfd:collectives'))
    .map((line) => {
      const [begin, end] = line.split(/[- ]/, 2).map((it) => parseInt(it, 16));
      return end! - begin!;
    });
  const files = readdirSync('/proc/self/fd')
    .map((fd) => `/proc/self/fd/${fd}`)
    .filter(
      (path) =>
        statSync(path, { throwIfNoEntry: false }) &&
        readlinkSync(path).includes('memfd:collectives'),
    );
  const inMiB = (bytes: number[]) => bytes.reduce((sum, it) => sum + it, 0) / 2 ** 20;
  return {
    mappings: sizes.length,
    addressMiB: inMiB(sizes),
    fileMiB: inMiB(files.map((path) => statSync(path).size)),
  };
}

describe('alloc', () => {
  test('needs few mappings for many small arrays, which stay apart', async () => {
    const job = await startJob(1);
    const [wrong] = await job.run(({ communicator, state }) => {
      const arrays = Array.from({ length: 70_000 }, (_, it) =>
        communicator.alloc('int32', 1100).fill(it),
      );
      state.arrays = arrays;
      return arrays.findIndex((array, index) => array[0] !== index || array.at(-1) !== index);
    });
    expect(wrong).toBe(-1);
    expect((await job.run(usage))[0]!.mappings).toBeLessThan(100);
  });

  test('uses again, zeroed, what a loop of Sync calls has dropped', async () => {
    const job = await startJob(2, { prefix: ['prlimit', `--fsize=${2 ** 29}`] });
    const wrong = await job.run(({ communicator }) => {
      for (let step = 0; step < 400; step++) {
        const data = communicator.alloc('int32', 2 ** 20 + step * 1001);
        if (data[0] !== 0 || data.at(-1) !== 0) return step;
        communicator.allreduceSync(data.fill(step));
        if (data[0] !== 2 * step || data.at(-1) !== 2 * step) return step;
      }
      return -1;
    });
    expect(wrong).toEqual([-1, -1]);
  });

  test('gives back its file and address space, and those of its peers', async () => {
    const job = await startJob(2, { nodeFlags: ['--expose-gc'] });
    await job.run(async ({ communicator, sleep }) => {
      await communicator.allreduce(communicator.alloc('uint8', 2 ** 28)).then(() => {});
      for (let times = 0; times < 3; times++) await sleep(10).then(() => globalThis.gc!());
      await communicator.allreduce(communicator.alloc('uint8', 2 ** 20));
    });
    for (const { addressMiB, fileMiB } of await job.run(usage)) {
      expect(addressMiB).toBeLessThan(64);
      expect(fileMiB).toBeLessThan(64);
    }
  });

  test('on a card, frees the results that a loop of Sync calls has dropped', async () => {
    const job = await startJob(1, on('hccl'));
    const [peaks] = await job.run(({ communicator, require }) => {
      const data = communicator.device!.alloc('float32', 2 ** 20);
      for (let step = 0; step < 250; step++) {
        communicator.allgatherSync(data);
        communicator.alloc('float32', 2 ** 20);
      }
      const { peakCardBytes, peakHostBytes } = require('../sim/probe.cjs').report();
      return [peakCardBytes, peakHostBytes];
    });
    for (const peak of peaks!) expect(peak).toBeLessThan(400 * 2 ** 20);
  });
});

describe('a rank that is short of address space', () => {
  async function startLimited(prepare: (context: Context) => unknown, spareMiB: number) {
    const job = await startJob(2);
    await job.run(prepare);
    const { pid } = rankOf(job, 1);
    const used = Number(/VmSize:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]);
    execFileSync('prlimit', [`--pid=${pid}`, `--as=${used * 1024 + spareMiB * 2 ** 20}`]);
    return job;
  }

  test("does without mapping its peers' arrays", async () => {
    const job = await startLimited(({ communicator, state }) => {
      state.data = communicator
        .alloc('int32', 2 ** 26)
        .subarray(0, 2 ** 20)
        .fill(1);
    }, 200);
    const sums = await job.run(({ communicator, state }) =>
      communicator.allreduceSync(state.data as Int32Array).at(-1),
    );
    expect(sums).toEqual([2, 2]);
  });

  test('fails only the call whose object it has no room for', async () => {
    const job = await startLimited(() => {}, 40);
    const codes = await job.run(async ({ communicator, rank, failureOf }) => {
      const { code } = await failureOf(
        communicator.allgatherObject(rank === 0 ? new Uint8Array(63 * 2 ** 20) : 0),
      );
      return [code, await communicator.allreduce(1)];
    });
    expect(codes).toEqual([
      ['ERR_MISMATCH', 2],
      ['ERR_OUT_OF_MEMORY', 2],
    ]);
  });

  test('fails only the split that it has no thread for', async () => {
    const job = await startLimited(() => {}, 6);
    const failures = await job.run(({ communicator, failureOf }) =>
      failureOf(communicator.split({ color: 0 })),
    );
    expectBlame(failures, 'ERR_OUT_OF_MEMORY', [1]);
    expect(failures[0]!.message).toContain('ulimit -v');
    expect(await job.run(({ communicator }) => communicator.allreduce(1))).toEqual([2, 2]);
  });
});

describe('under the limit on descriptors in flight, which an ordinary user has', () => {
  // The kernel applies it unless a process has one of these capabilities.
  const dropped = '-sys_resource,-sys_admin';
  const ordinary =
    process.geteuid!() === 0
      ? ['setpriv', `--bounding-set=${dropped}`, `--inh-caps=${dropped}`]
      : [];
  const startLimited = (size: number, limit: number) =>
    startJob(size, { prefix: ['prlimit', `--nofile=${limit}`, ...ordinary] });

  // The count is shared with the user's other tests, so this is well below their limits.
  const LIMIT = 64;

  /** Ranks read their sockets too soon to reach the limit reliably, so another process fills it. */
  async function holdInFlight(count: number) {
    const program = `
import signal, socket
sender, receiver = socket.socketpair()
socket.send_fds(sender, [b'x'], [0] * ${count})
print('held', flush=True)
signal.pause()`;
    const holder = start(['python3', '-c', program]);
    onTestFinished(holder.destroy);
    await expect.poll(() => holder.stdout + holder.stderr, { timeout: DEADLINE }).toBe('held\n');
    return holder;
  }

  async function splitOften({ communicator }: Context) {
    for (let round = 0; round < 5; round++) await (await communicator.split({ color: 0 })).close();
    return communicator.allreduce(1);
  }

  test('many ranks join and split', async () => {
    const job = await startLimited(24, 110);
    expect(await job.run(splitOften)).toEqual(Array(24).fill(24));
  });

  test('room for one from each rank is enough', async () => {
    const job = await startLimited(8, LIMIT);
    await holdInFlight(LIMIT - 8);
    expect(await job.run(splitOften)).toEqual(Array(8).fill(8));
  });

  test('a split waits for room that comes soon', async () => {
    const job = await startLimited(2, LIMIT);
    const holder = await holdInFlight(LIMIT + 1);
    const sizes = job.run(splitOften);
    await sleep(100);
    holder.destroy();
    expect(await sizes).toEqual([2, 2]);
  });

  test('a split that gets no room fails, with the fix', async () => {
    const job = await startLimited(2, LIMIT);
    await holdInFlight(LIMIT + 1);
    const failures = await job.run(({ communicator, failureOf }) =>
      failureOf(communicator.split({ color: 0 })),
    );
    for (const { code, message } of failures) {
      expect(code, message).toBe('ERR_OUT_OF_MEMORY');
      expect(message).toContain('ulimit -n');
    }
  });
});

test('one large object among small ones is not padded for every rank', async () => {
  const job = await startJob(6);
  const results = await job.run(async ({ communicator, rank, require }) => {
    const { byteCountsOf } = require('../../dist/api/internals.js');
    const valueOf = (owner: number) =>
      String(owner).repeat([3, 2 ** 20, 0, 5000, 2 ** 22, 1][owner]!);
    const values = await communicator.allgatherObject(valueOf(rank));
    return {
      right: values.every((it, owner) => it === valueOf(owner)),
      moved: byteCountsOf(communicator).movedBytes,
    };
  });
  for (const { right, moved } of results) {
    expect(right).toBe(true);
    // Each byte is read and written. Padding all to the longest would move 56 MiB.
    expect(moved).toBeLessThan(32 * 2 ** 20);
  }
});
