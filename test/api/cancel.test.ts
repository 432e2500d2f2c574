// The options `timeout` and `signal`, on calls and on joining.
import { getEventListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, createId, type Communicator, type Options } from 'node-collectives';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startJob } from '../support/job.js';

async function ranksOf(size: number, options: Options): Promise<Communicator[]> {
  const id = createId();
  const joining = Array.from({ length: size }, (_, rank) =>
    connect({ id, rank, size, ...options }),
  );
  const ranks = await Promise.all(joining);
  onTestFinished(async () => void (await Promise.all(ranks.map(({ close }) => close()))));
  return ranks;
}

const aborted = (reason: string, rank = 0) => ({
  code: 'ERR_ABORTED',
  message: expect.stringContaining(reason),
  ranks: [rank],
});

describe.each(['cpu', 'mock'] as const)('on %s', (backend) => {
  const short = { timeout: 200 };

  test.each<[string, (rank: Communicator) => unknown]>([
    ['allreduce', (rank) => rank.allreduce(1, short)],
    ['barrierSync', (rank) => rank.barrierSync(short)],
    ['allgatherObject', (rank) => rank.allgatherObject(1, short)],
    ['split', (rank) => rank.split({ color: 0, ...short })],
    ['recv', (rank) => rank.recv(new Int8Array(1), { from: 1, ...short })],
  ])("a shorter timeout replaces the communicator's in %s", async (_, call) => {
    const [first] = await ranksOf(2, { backend });
    await expect(async () => await call(first!)).rejects.toMatchObject({
      code: 'ERR_TIMEOUT',
      message: expect.stringContaining('after 200 ms'),
    });
  });

  test('a longer one holds for that call only, and not for the child of a split', async () => {
    const [first, second] = await ranksOf(2, { backend, timeout: 300, joinTimeout: 30_000 });
    const patient = { color: 0, timeout: Infinity };
    const [child, other] = await Promise.all([
      first!.split(patient),
      sleep(1200).then(() => second!.split(patient)),
    ]);
    onTestFinished(async () => void (await Promise.all([child.close(), other.close()])));
    for (const alone of [child, first!])
      await expect(alone.barrier()).rejects.toThrow('after 300 ms');
  });

  test('in a batch, a timeout ends with its own transfer', async () => {
    const [first, second, third] = await ranksOf(3, { backend });
    const data = () => new Int8Array(1);
    await Promise.all([
      first!.recv(data(), { from: 1 }),
      first!.recv(data(), { from: 2, timeout: 1500 }),
      third!.send(data(), { to: 0 }),
      sleep(3000).then(() => second!.send(data(), { to: 0 })),
    ]);
    const batch = [first!.recv(data(), { from: 1 }), first!.recv(data(), { from: 2, ...short })];
    for (const { reason } of (await Promise.allSettled(batch)) as PromiseRejectedResult[])
      expect(reason.message).toContain('after 200 ms');
  });

  test('a signal aborts the communicator on every rank, with one listener for all calls', async () => {
    const [first, second] = await ranksOf(2, { backend });
    const controller = new AbortController();
    const { signal } = controller;
    const calls = Array.from({ length: 20 }, () => first!.barrier({ signal }).catch((it) => it));
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    controller.abort(new Error('pre-empted'));
    expect(await Promise.all(calls)).toMatchObject(Array(20).fill(aborted('pre-empted')));
    await expect(second!.allreduce(1).then(() => second!.barrier())).rejects.toMatchObject(
      aborted('pre-empted'),
    );
  });

  test('a signal that has fired aborts at once, and one that fires afterwards does nothing', async () => {
    const [only] = await ranksOf(1, { backend });
    const controller = new AbortController();
    const { signal } = controller;
    expect(await only!.allreduce(2, { signal })).toBe(2);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    controller.abort('too late');
    expect(await only!.allreduce(3)).toBe(3);
    await expect(only!.allreduce(4, { signal })).rejects.toMatchObject(aborted('too late'));
  });
});

test.each([
  [{ timeout: 0 }, 'timeout must be'],
  [{ timeout: '5' }, 'timeout must be'],
  [{ signal: new AbortController() }, 'such as controller.signal'],
  [{ signal: new AbortController().signal }, 'allreduceSync takes no signal'],
])('%o is refused', async (options, message) => {
  const [only] = await ranksOf(1, {});
  expect(() => only!.allreduceSync(1, options as never)).toThrow(message);
});

test.each([0, 1])(
  'a signal on rank %i ends a join, for every rank that has arrived',
  async (rank) => {
    const id = createId();
    const signal = AbortSignal.timeout(1500);
    const joining = [0, 1].map((each) =>
      connect({ id, rank: each, size: 3, signal: each === rank ? signal : undefined }).catch(
        (it) => it,
      ),
    );
    expect(await Promise.all(joining)).toMatchObject(Array(2).fill(aborted('timeout', rank)));
  },
);

test('the signal of a top-level call ends the join that it waits for, and init can try again', async () => {
  const job = await startJob(2, { join: false });
  const failure = await job.ranks[1]!.run(({ api, failureOf }) =>
    failureOf(api.allreduce(1, { signal: AbortSignal.timeout(100) })),
  );
  expect(failure).toMatchObject(aborted('Joining was aborted', 1));
  expect(await job.run(async ({ api }) => (await api.init()).allreduce(1))).toEqual([2, 2]);
});

test('methods work when destructured', async () => {
  const { allreduce, barrierSync, alloc, split, abort } = (await ranksOf(1, {}))[0]!;
  barrierSync();
  expect(await allreduce(alloc('int8', 1).fill(4))).toEqual(Int8Array.of(4));
  await (await split({ color: 0 })).close();
  abort('done');
  await expect(allreduce(1)).rejects.toMatchObject(aborted('done'));
});
