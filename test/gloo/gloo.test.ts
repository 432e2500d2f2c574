// What is particular to the gloo backend.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { startJob, useJob, type Failure, type Rank } from '../support/job.js';
import { onNamedHosts } from './layouts.js';

/** The sockets of a process that listen: `tcp` for a port, or else the start of a Unix name. */
function listenersOf(pid: number): string[] {
  const own = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  const rows = (table: string) =>
    readFileSync(`/proc/net/${table}`, 'utf8')
      .split('\n')
      .map((line) => line.trim().split(/\s+/));
  return [
    ...[...rows('tcp'), ...rows('tcp6')]
      .filter((row) => row[3] === '0A')
      .map((row) => [row[9], 'tcp']),
    ...rows('unix')
      .filter((row) => row[3] === '00010000')
      .map((row) => [row[6], row[7]]),
  ].flatMap(([inode, name = '']) => (own.includes(`socket:[${inode}]`) ? [name] : []));
}

describe.for(['abc', 'aab'])('on hosts %s', (layout) => {
  const job = useJob(3, onNamedHosts(layout));

  test('16-bit floats are rounded once, and not at each hop', async () => {
    const results = await job.run(async ({ communicator, rank }) => {
      // These are 1, and half of its last place: either half alone would be rounded away.
      const formats = { float16: [0x3c00, 0x1000], bfloat16: [0x3f80, 0x3b80] } as const;
      const sums = [];
      for (const dtype of ['float16', 'bfloat16'] as const) {
        const data = Uint16Array.from(
          { length: 300_001 },
          (_, index) => formats[dtype][index % 3 === rank ? 0 : 1],
        );
        sums.push([...new Set(await communicator.allreduce(data, { dtype }))]);
      }
      return sums;
    });
    expect(results).toEqual(Array(3).fill([[0x3c01], [0x3f81]]));
  });

  test('every rank gets the same bits, every time', async () => {
    const digests = await job.run(async ({ communicator, rank, require }) => {
      const reduce = async () => {
        const data = Float32Array.from(
          { length: 1_200_001 },
          (_, index) => Math.sin(index + rank) * 10 ** (index % 7),
        );
        return require('node:crypto').hash('sha1', await communicator.allreduce(data)) as string;
      };
      return [await reduce(), await reduce()];
    });
    expect(new Set(digests.flat()).size).toBe(1);
  });

  test("only a rank's claim and its status socket listen once a communicator has been made, also by split", async () => {
    await job.run(async ({ communicator, state }) => {
      state.child = await communicator.split({ color: 0 });
    });
    for (const { pid } of job.ranks)
      expect(listenersOf(pid).sort()).toEqual([
        expect.stringMatching(/^@collectives-[0-9a-f]{32}/),
        expect.stringMatching(/^@collectives-status-/),
      ]);
  });

  test('alloc gives shared memory', async () => {
    const grown = await job.run(({ communicator, require, state }) => {
      const status = () => require('node:fs').readFileSync('/proc/self/status', 'utf8') as string;
      const sharedKiB = () => Number(/RssShmem:\s+(\d+)/.exec(status())![1]);
      const before = sharedKiB();
      state.array = communicator.alloc('uint8', 2 ** 23).fill(1);
      return sharedKiB() - before >= 2 ** 12;
    });
    expect(grown).toEqual([true, true, true]);
  });
});

test('a write to a rank that has died raises no SIGPIPE', async () => {
  const job = await startJob(2, onNamedHosts('aa'));
  const [sender, receiver] = job.ranks as [Rank, Rank];
  await sender.run(({ communicator, state, failureOf }) => {
    // This gives the signal its default action, which ends the process.
    const listener = () => {};
    process.on('SIGPIPE', listener).off('SIGPIPE', listener);
    const data = new Uint8Array(2 ** 28);
    state.failure = failureOf(() => communicator.send(data, { to: 1 }));
  });
  await receiver
    .settle(({ communicator }) => {
      const data = new Uint8Array(new SharedArrayBuffer(2 ** 28)).fill(1, 0, 1);
      void communicator.recv(data, { from: 0 });
      while (Atomics.load(data, 0) === 1);
      process.kill(process.pid, 'SIGKILL');
    })
    .catch(() => {});
  const { code, ranks } = await sender.run(({ state }) => state.failure as Promise<Failure>);
  expect([code, ranks]).toEqual(['ERR_PEER_LOST', [1]]);
});

test('with check: false, calls that differ within a host fail the communicator', async () => {
  const job = await startJob(5, onNamedHosts('ababb', { check: false, timeout: 10_000 }));
  await job.run(
    async ({ communicator }) => void (await communicator.allreduce(new Float32Array(9))),
  );
  for (const odd of [900, 1000]) {
    const failures = await job.run(
      ({ communicator, rank, failureOf }, odd) =>
        failureOf(() => communicator.allreduce(new Float32Array(rank === 3 ? odd : 1000))),
      odd,
    );
    expect(failures.map(({ code, ranks }) => [code, ranks])).toEqual(
      Array(5).fill(['ERR_MISMATCH', [3]]),
    );
  }
});

test('a split that runs out of descriptors leaves its parent usable', async () => {
  const prefix = (rank: number) => (rank === 1 ? ['prlimit', '--nofile=100'] : []);
  const job = await startJob(3, { ...onNamedHosts('aab'), prefix });
  const results = await job.run(async ({ communicator, failureOf, require, state }) => {
    const kept: unknown[] = (state.kept = []);
    const failures = new Set<string>();
    const splitAll = async () => {
      for (;;) kept.push(await communicator.split({ color: 0 }));
    };
    const fs = require('node:fs');
    const spare = Array.from({ length: 8 }, () => fs.openSync('/dev/null'));
    // With one more descriptor each time, the split gets one step further.
    for (const descriptor of spare) {
      const { code, ranks } = await failureOf(splitAll);
      failures.add(`${code} ${ranks}`);
      fs.closeSync(descriptor);
    }
    return [...failures, await communicator.allreduce(1)];
  });
  expect(results).toEqual(Array(3).fill(['ERR_OUT_OF_MEMORY 1', 3]));
});
