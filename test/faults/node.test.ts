// Node's own hazards: workers, exits, signals, the collector and libuv's pool.
import type * as Files from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { startJob, useJob } from '../support/job.js';
import { BACKENDS, expectBlame, on, PROMPT_MS, rankOf, timeOf } from './support.js';
import { terminateWorkers } from './scenarios.js';

describe.each(BACKENDS)('%s', (backend) => {
  test('a terminated worker is a lost rank, and its process lives', () =>
    terminateWorkers(backend, 4));

  test('process.exit() with calls pending is prompt', async () => {
    const job = await startJob(2, on(backend));
    void rankOf(job, 0).settle(async ({ communicator, sleep }) => {
      void communicator.recv(new Float32Array(100), { from: 1 });
      void communicator.allreduce(new Float32Array(1_000_000));
      await sleep(20);
      process.exit(0);
    });
    expect(await timeOf(rankOf(job, 0).exited)).toBeLessThan(PROMPT_MS);
    const failure = await rankOf(job, 1).run((it) => it.failureOf(it.communicator.barrier()));
    expectBlame([failure], 'ERR_PEER_LOST', [0]);
    expect(await job.finish(), job.stderr).toEqual(Array(2).fill({ status: 0, signal: null }));
  });

  test('a program that never closes ends, but not before its pending call', async () => {
    const job = await startJob(2, on(backend));
    await job.run(async ({ communicator, state }) => {
      state.kept = [await communicator.split({ color: 0 }), communicator.alloc('int32', 100_000)];
    });
    await rankOf(job, 0).run(({ communicator }) => {
      void communicator.allreduce(1).then((sum) => console.log(sum));
    });
    rankOf(job, 0).disconnect();
    await sleep(100);
    expect(await rankOf(job, 1).run(({ communicator }) => communicator.allreduce(2))).toBe(3);
    expect(await job.finish(), job.stderr).toEqual(Array(2).fill({ status: 0, signal: null }));
    expect(rankOf(job, 0).process.stdout).toContain('3\n');
  });

  test('Ctrl-C ends a rank in a Sync call, unless its program listens', async () => {
    const job = await startJob(3, on(backend));
    const [plain, listener] = [rankOf(job, 0), rankOf(job, 1)];
    await listener.run(({ state }) => {
      state.heard = new Promise((resolve) => process.once('SIGINT', resolve));
    });
    const [, waiting] = [plain, listener].map((rank) =>
      rank.settle(({ communicator }) => communicator.barrierSync()),
    );
    await sleep(100);
    listener.kill('SIGINT');
    await sleep(50);
    plain.kill('SIGINT');
    expect(await plain.exited).toEqual({ status: null, signal: 'SIGINT' });
    expectBlame([(await waiting)!.error!], 'ERR_PEER_LOST', [0]);
    expect(await listener.run(({ state }) => state.heard)).toBe('SIGINT');
  });

  describe('while a call waits for its peer', () => {
    const extras = { nodeFlags: ['--expose-gc'], env: { UV_THREADPOOL_SIZE: '1' } };
    const job = useJob(2, () => on(backend, {}, extras));

    test.each(['dropped', 'transferred', 'allocated and dropped'])(
      'its buffer may be %s',
      async (treatment) => {
        // Large enough that freeing it unmaps it.
        const length = 9_000_000;
        await rankOf(job, 0).run(
          async ({ communicator, state, sleep }, { treatment, length }) => {
            (() => {
              const shared = treatment.startsWith('allocated');
              const data = shared ? communicator.alloc('int32', length) : new Int32Array(length);
              state.done = communicator.allreduce(data.fill(5)).then(() => 'done');
              if (treatment === 'transferred')
                structuredClone(0, { transfer: [data.buffer as ArrayBuffer] });
            })();
            for (let times = 0; times < 3; times++) await sleep(1).then(() => gc!());
          },
          { treatment, length },
        );
        const isRight = await rankOf(job, 1).run(async ({ communicator }, length) => {
          const sums = await communicator.allreduce(communicator.alloc('int32', length).fill(1));
          return Buffer.from(sums.buffer).equals(
            Buffer.from(new Int32Array(length).fill(6).buffer),
          );
        }, length);
        expect(isRight).toBe(true);
        expect(await rankOf(job, 0).run(({ state }) => state.done)).toBe('done');
      },
    );

    test("libuv's pool is free, and afterwards the buffer can be transferred", async () => {
      await rankOf(job, 0).run(async ({ communicator, state, require }) => {
        const calls = [1, 2, 3].map(() => communicator.allreduce(new Int32Array(1000).fill(1)));
        state.calls = Promise.all(calls);
        await (require('node:fs/promises') as typeof Files).stat('.');
      });
      await rankOf(job, 1).run(async ({ communicator }) => {
        for (const value of [1, 2, 3])
          await communicator.allreduce(new Int32Array(1000).fill(value));
      });
      const moved = await rankOf(job, 0).run(async ({ state }) =>
        (await (state.calls as Promise<Int32Array<ArrayBuffer>[]>)).map((data) => [
          structuredClone(data, { transfer: [data.buffer] })[999],
          data.length,
        ]),
      );
      expect(moved).toEqual([2, 3, 4].map((sum) => [sum, 0]));
    });
  });
});
