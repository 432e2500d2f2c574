// Ranks that die, leave or abort.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { startJob, type Context, type Job } from '../support/job.js';
import { allBut, BACKENDS, expectBlame, DETECTION_MS, on, rankOf, stop } from './support.js';

/** Kills a rank that takes no part in `task`, or is in the middle of it. */
async function killDuring(job: Job, victim: number, task: typeof reduceForEver, delay = 100) {
  const results = Promise.all(allBut(job, victim).map((rank) => rank.run(task)));
  await sleep(delay);
  const killedAt = Date.now();
  rankOf(job, victim).kill();
  for (const { failures, at } of await results) {
    expectBlame(failures, 'ERR_PEER_LOST', [victim]);
    expect(at - killedAt).toBeLessThan(DETECTION_MS);
  }
  for (const { status } of (await job.finish()).filter((_, rank) => rank !== victim)) {
    expect(status, job.stderr).toBe(0);
  }
}

async function reduceForEver({ communicator, failureOf }: Context) {
  const data = communicator.alloc('float32', 2 ** 20);
  const failure = await failureOf(async () => {
    for (;;) await Promise.all([communicator.allreduce(data), communicator.allreduce([data])]);
  });
  return { failures: [failure], at: Date.now() };
}

describe.each(BACKENDS)('%s', (backend) => {
  test('killed while idle: queued, Sync and later calls all name it', async () => {
    const job = await startJob(3, on(backend));
    await killDuring(job, 0, async ({ communicator, rank, failureOf }) => {
      const calls =
        rank === 1
          ? [() => communicator.barrierSync()]
          : [
              communicator.allreduce(new Float32Array(100_000)),
              communicator.recv(new Int8Array(1), { from: 1 }),
              communicator.allgatherObject(rank),
              communicator.split({ color: 0 }),
            ];
      const failures = await Promise.all(calls.map(failureOf));
      return { failures: [...failures, await failureOf(communicator.barrier())], at: Date.now() };
    });
  });

  test('killed in the middle of a transfer', async () => {
    const job = await startJob(3, on(backend));
    void rankOf(job, 1).settle(reduceForEver);
    await killDuring(job, 1, reduceForEver, 200);
  });

  test('in a chain of receives, the last names the dead rank and not its neighbour', async () => {
    const job = await startJob(3, on(backend));
    await killDuring(job, 2, async ({ communicator, rank, failureOf }) => {
      const failure = await failureOf(communicator.recv(new Int8Array(1), { from: rank + 1 }));
      setImmediate(() => process.exit(0));
      return { failures: [failure], at: Date.now() };
    });
  });

  test('killed while joining', async () => {
    const { options, env } = on(backend);
    const job = await startJob(3, { env, join: false });
    // The victim dies after the rendezvous, just as it would start to connect to its peers.
    void rankOf(job, 0).settle(({ api, require }, options) => {
      const { addon } = require('../../dist/addon/index.js') as { addon: () => { open: unknown } };
      addon().open = () => process.kill(process.pid, 'SIGKILL');
      return api.init(options);
    }, options);
    const failures = await Promise.all(
      allBut(job, 0).map((rank) =>
        rank.run(({ api, failureOf }, options) => failureOf(api.init(options)), options),
      ),
    );
    expectBlame(failures, 'ERR_RENDEZVOUS', [0]);
  });

  test('a rank that loops once less is lost, but not for the calls that it finished', async () => {
    const job = await startJob(3, on(backend));
    const results = await job.settle(async ({ communicator, rank, failureOf }) => {
      let data = new Int32Array();
      for (let step = 0; step < 5; step++) {
        data = await communicator.allreduce(new Int32Array(500_000).fill(step));
      }
      if (rank === 1) process.exit(0);
      return { sums: [...new Set(data)], failure: await failureOf(communicator.barrier()) };
    });
    for (const { value } of [results[0]!, results[2]!]) {
      expect(value?.sums).toEqual([12]);
      expectBlame([value!.failure], 'ERR_PEER_LOST', [1]);
    }
    expect(await job.finish()).toEqual(Array(3).fill({ status: 0, signal: null }));
  });

  test('ranks that exit the moment their last call ends fail nobody', async () => {
    const job = await startJob(3, on(backend));
    await job.settle(({ communicator, rank }) => {
      const data = new Int32Array(1_000_000).fill(rank);
      communicator.broadcastSync(data, { root: 1 });
      if (rank === 1) process.exit(0);
      if (rank === 0) communicator.sendSync(data, { to: 2 });
      else communicator.recvSync(data.fill(0), { from: 0 });
      process.exit(data.every((value) => value === 1) ? 0 : 1);
    });
    expect(await job.finish()).toEqual(Array(3).fill({ status: 0, signal: null }));
  });

  test('survivors connect anew and go on', async () => {
    const { options } = on(backend);
    const job = await startJob(3, on(backend));
    const id = await rankOf(job, 1).run(({ api }) => api.createId());
    rankOf(job, 0).kill();
    const sums = allBut(job, 0).map((survivor) =>
      survivor.run(
        async ({ api, communicator, rank, failureOf }, options) => {
          await failureOf(communicator.barrier());
          await communicator.close();
          return (await api.connect({ ...options, rank: rank - 1, size: 2 })).allreduce(rank);
        },
        { ...options, id },
      ),
    );
    expect(await Promise.all(sums)).toEqual([3, 3]);
  });

  test('abort() fails pending and later calls everywhere, but no part split off', async () => {
    const job = await startJob(3, on(backend));
    const results = await job.run(async ({ communicator, rank, failureOf, sleep }) => {
      const part = await communicator.split({ color: 0 });
      await communicator.barrier();
      const pending = failureOf(
        rank === 2 ? communicator.recv(new Int8Array(1), { from: 0 }) : communicator.barrier(),
      );
      if (rank === 2) await sleep(50).then(() => communicator.abort('the loss is NaN'));
      const failures = [await pending, await failureOf(() => communicator.barrierSync())];
      return { failures, sum: await part!.allreduce(1) };
    });
    for (const { failures, sum } of results) {
      expectBlame(failures, 'ERR_ABORTED', [2]);
      for (const { message } of failures) expect(message).toContain('the loss is NaN');
      expect(sum).toBe(3);
    }
  });
});

test('abort() reaches a call that the aborting rank has done its part in', async () => {
  const job = await startJob(3, on('cpu'));
  await stop(rankOf(job, 1));
  const failure = rankOf(job, 0).run(({ communicator, failureOf }) => {
    const sends = [1, 2].map((to) => communicator.send(new Int8Array(1), { to }));
    return failureOf(Promise.all(sends));
  });
  await rankOf(job, 2).run(async ({ communicator }) => {
    await communicator.recv(new Int8Array(1), { from: 0 });
    communicator.abort();
  });
  expectBlame([await failure], 'ERR_ABORTED', [2]);
});

test('a death reaches the parts of a split that hold the rank, and no others', async () => {
  const job = await startJob(4, on('cpu'));
  await job.run(async (context) => {
    context.communicator = (await context.communicator.split({ color: context.rank % 2 }))!;
  });
  rankOf(job, 3).kill();
  await rankOf(job, 3).exited;
  const results = await job.settle(({ communicator, rank }) => communicator.allreduce(rank));
  expect([results[0], results[2]]).toEqual([{ value: 2 }, { value: 2 }]);
  expectBlame([results[1]!.error!], 'ERR_PEER_LOST', [1]);
});
