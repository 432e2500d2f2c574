// Ranks that are stopped, stuck or merely slow.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Job, type Context, type JobOptions } from '../support/job.js';
import type { TestContext } from 'vitest';
import { allBut, BACKENDS, expectBlame, on, PROMPT_MS, rankOf, stop } from './support.js';

const TIMEOUT = 1000;

/**
 * Like `startJob`, but for concurrent tests, which must register their clean-up through their own
 * context. These tests mostly wait, so they run side by side.
 */
function start({ onTestFinished }: TestContext, size: number, options: JobOptions): Promise<Job> {
  const job = new Job(size);
  onTestFinished(() => job.kill());
  return job.start(options);
}

function blockForGood(): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

async function timeOut({ communicator, rank, failureOf }: Context) {
  const start = performance.now();
  const failure = await failureOf(() =>
    rank === 0
      ? communicator.allreduceSync(1, { name: 'second' })
      : communicator.allreduce(1, { name: 'second' }),
  );
  return { failure, waited: performance.now() - start };
}

describe.each(BACKENDS)('%s', { concurrent: true }, (backend) => {
  test('a stopped rank and a stuck one are both named at the timeout', async (context) => {
    const job = await start(context, 4, on(backend, { timeout: TIMEOUT }));
    await job.run(({ communicator }) => communicator.barrier({ name: 'first' }));
    await stop(rankOf(job, 1));
    void rankOf(job, 3).settle(blockForGood);
    const results = await Promise.all(allBut(job, 1, 3).map((rank) => rank.run(timeOut)));
    for (const { failure } of results) {
      expectBlame([failure], 'ERR_TIMEOUT', [1, 3]);
      expect(failure.message).toMatch(/"second".* timed out after 1 s/);
      expect(failure.message).toMatch(/rank 1 did not answer.*barrier\(name "first"\)/);
      expect(failure.message).toMatch(/rank 3 never reached it.*barrier\(name "first"\)/);
    }
    const longest = Math.max(...results.map(({ waited }) => waited));
    expect(longest).toBeGreaterThanOrEqual(TIMEOUT);
    expect(longest).toBeLessThan(TIMEOUT + PROMPT_MS);
  });

  test('a slow rank is warned of once, and never lost', async (context) => {
    const env = { COLLECTIVES_INTERNAL_WARN_MS: '200' };
    const job = await start(context, 3, on(backend, { timeout: Infinity }, { env }));
    const earlier = job.ranks.map((rank) => rank.process.stderr.length);
    await stop(rankOf(job, 2));
    const sums = job.run(({ communicator, rank }) =>
      rank === 0 ? communicator.allreduceSync(1) : communicator.allreduce(1),
    );
    const warnings = () =>
      [0, 1].map((rank) => {
        const output = rankOf(job, rank).process.stderr.slice(earlier[rank]);
        return output.match(/CollectiveWarning: allreduce.*has waited.*rank 2 /g)?.length;
      });
    await context.expect.poll(warnings, { timeout: 20_000 }).toEqual([1, 1]);
    await sleep(1000);
    rankOf(job, 2).kill('SIGCONT');
    expect(await sums).toEqual([3, 3, 3]);
    expect(warnings()).toEqual([1, 1]);
  });

  test('a rank that resumes after the timeout writes to nobody', async (context) => {
    const job = await start(context, 2, on(backend, { timeout: TIMEOUT }));
    await job.run(({ communicator, state }) => {
      state.arrays = [new Int32Array(300_000), communicator.alloc('int32', 300_000)];
    });
    // By the time it is stopped, rank 1 has entered a call and told its peer where its array is.
    await rankOf(job, 1).run(async ({ communicator, state, sleep, failureOf }) => {
      state.failure = failureOf(async () => {
        for (;;) await communicator.allreduce((state.arrays as Int32Array[])[1]!.fill(1));
      });
      await sleep(50);
    });
    await stop(rankOf(job, 1));
    const failure = await rankOf(job, 0).run(async ({ communicator, state, failureOf }) => {
      const arrays = (state.arrays as Int32Array[]).toReversed();
      const [first] = await Promise.all(arrays.map((it) => failureOf(communicator.allreduce(it))));
      for (const array of arrays) array.fill(-7);
      return first!;
    });
    expectBlame([failure], 'ERR_TIMEOUT', [1]);

    rankOf(job, 1).kill('SIGCONT');
    expect(await rankOf(job, 1).run(({ state }) => state.failure)).toMatchObject({
      code: 'ERR_TIMEOUT',
    });
    const values = await rankOf(job, 0).run(({ state }) =>
      (state.arrays as Int32Array[]).map((array) => [...new Set(array)]),
    );
    expect(values).toEqual([[-7], [-7]]);
  });
});

describe('who is blamed', { concurrent: true }, () => {
  const receiveFromNext = ({ communicator, rank, size, failureOf }: Context) =>
    failureOf(communicator.recv(new Int8Array(1), { from: (rank + 1) % size }));

  test('the stopped rank at the end of a chain, not those that wait for it', async (context) => {
    const job = await start(context, 4, on('cpu', { timeout: TIMEOUT }));
    await stop(rankOf(job, 3));
    const failures = await Promise.all(allBut(job, 3).map((rank) => rank.run(receiveFromNext)));
    expectBlame(failures, 'ERR_TIMEOUT', [3]);
  });

  test('the stuck rank, not one that still waits for it in an earlier call', async (context) => {
    const job = await start(context, 3, on('cpu', { timeout: TIMEOUT }));
    const failures = await job.run(async ({ communicator, rank, failureOf, sleep }) => {
      if (rank === 2) return [];
      if (rank === 0) return [await failureOf(communicator.barrier())];
      await sleep(300);
      return [await failureOf(communicator.recv(new Int8Array(1), { from: 2 }))];
    });
    expectBlame(failures.flat(), 'ERR_TIMEOUT', [2]);
  });

  test('in a deadlock, a rank that is waiting, with the call that it waits in', async (context) => {
    const job = await start(context, 2, on('cpu', { timeout: TIMEOUT }));
    for (const { code, ranks, message } of await job.run(receiveFromNext)) {
      expect([code, ranks?.length]).toEqual(['ERR_TIMEOUT', 1]);
      expect(message).toContain('waiting in recv(int8[1], from');
    }
  });

  test('the stopped rank, also by itself when data for it has piled up', async (context) => {
    const job = await start(context, 2, on('mock', { timeout: TIMEOUT, check: false }));
    const reduce = ({ communicator }: Context) => communicator.allreduce(new Int32Array(2 ** 20));
    await job.run(reduce);
    await stop(rankOf(job, 1));
    const waiting = await rankOf(job, 0).settle(reduce);
    rankOf(job, 0).disconnect();
    await rankOf(job, 0).exited;
    rankOf(job, 1).kill('SIGCONT');
    const resumed = await rankOf(job, 1).settle(reduce);
    expectBlame([waiting.error!, resumed.error!], 'ERR_TIMEOUT', [1]);
  });

  test('the stopped rank that keeps a sender from its other receiver', async (context) => {
    const job = await start(context, 3, on('cpu', { timeout: 2 * TIMEOUT }));
    const receive = ({ communicator, failureOf }: Context) =>
      failureOf(communicator.recv(new Int8Array(2 ** 20), { from: 1 }));
    const failure = rankOf(job, 0).run(receive);
    await sleep(300);
    void rankOf(job, 2).settle(receive);
    await rankOf(job, 2).run(({ sleep }) => sleep(50));
    await stop(rankOf(job, 2));
    void rankOf(job, 1).settle(({ communicator }) =>
      Promise.all([2, 0].map((to) => communicator.send(new Int8Array(2 ** 20), { to }))),
    );
    expectBlame([await failure], 'ERR_TIMEOUT', [2]);
  });

  test('nobody, if each call is in time though the queue as a whole is not', async (context) => {
    const job = await start(context, 2, on('cpu', { timeout: 2 * TIMEOUT }));
    const sums = await job.run(async ({ communicator, rank, sleep }) => {
      const calls = [];
      for (let step = 0; step < 10; step++) {
        if (rank === 1) await sleep(280);
        calls.push(communicator.allreduce(1));
      }
      return Promise.all(calls);
    });
    expect(sums.flat()).toEqual(Array(20).fill(2));
  });
});
