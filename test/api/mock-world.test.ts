import { setTimeout as sleep } from 'node:timers/promises';
import { allgatherObject, allreduce, barrier, init, recv, send } from 'node-collectives';
import { createMockWorld } from 'node-collectives/mock';
import { describe, expect, onTestFinished, test } from 'vitest';
import { failure, invalid } from './local.js';

/** With a timeout that a busy machine cannot reach, unless the test sets one. */
async function worldOf(...[size, options]: Parameters<typeof createMockWorld>) {
  const world = await createMockWorld(size, { timeout: 30_000, ...options });
  onTestFinished(() => world.close());
  return world;
}

const reasonsOf = (calls: Promise<unknown>[]) =>
  Promise.all(calls.map((call) => call.catch((error: unknown) => error)));

describe('createMockWorld', () => {
  test.each([undefined, 'bkcl', 'hccl'] as const)('like %s really computes', async (like) => {
    const world = await worldOf(4, { like });
    expect(await world.run(({ rank }) => allreduce(rank))).toEqual([6, 6, 6, 6]);
    const products = world.ranks.map((it) =>
      it.allreduce(Int8Array.of(it.rank + 2), { op: 'prod' }),
    );
    expect(await Promise.all(products)).toEqual(Array(4).fill(Int8Array.of(120)));
    expect(
      world.ranks.map(({ rank, size, backend, device }) => [rank, size, backend, device?.index]),
    ).toEqual([0, 1, 2, 3].map((rank) => [rank, 4, 'mock', rank]));
  });

  test.each([
    [0, {}, /size must be .*0/],
    [1.5, {}, /size must be .*1\.5/],
    [2, { like: 'nccl' }, /like must be .*"nccl"/],
    [2, { timeout: -1 }, /timeout must be/],
    [2, { backend: 'cpu' }, /backend/],
  ])('refuses %j, %j', async (size, options, says) => {
    await expect(createMockWorld(size, options as never)).rejects.toEqual(invalid(says));
  });

  test('gives calls 2 seconds by default', async () => {
    const world = await worldOf(2, { timeout: undefined });
    await expect(world.ranks[0]!.barrier()).rejects.toEqual(
      failure('ERR_TIMEOUT', /\b2(000)? ?m?s/),
    );
  });

  test('close closes every rank, and is repeatable', async () => {
    const world = await worldOf(2);
    await Promise.all([world.close(), world.close()]);
    expect(await reasonsOf(world.ranks.map((it) => it.barrier()))).toEqual(
      Array(2).fill(failure('ERR_CLOSED')),
    );
  });
});

describe('run', () => {
  test("init and the top-level functions mean the rank's communicator, across awaits", async () => {
    const worlds = [await worldOf(2), await worldOf(3)];
    const results = worlds.map((world) =>
      world.run(async (communicator) => {
        await sleep(communicator.rank);
        expect(await init()).toBe(world.ranks[communicator.rank]);
        return allgatherObject(communicator.rank);
      }),
    );
    expect(await Promise.all(results)).toEqual([Array(2).fill([0, 1]), Array(3).fill([0, 1, 2])]);
  });

  test("each rank's sends and receives form a batch of their own", async () => {
    const world = await worldOf(3);
    const received = await world.run(async ({ rank, size }) => {
      const inbox = new Int32Array(1);
      const [to, from] = [(rank + 1) % size, (rank + size - 1) % size];
      await Promise.all([send(Int32Array.of(rank), { to }), recv(inbox, { from })]);
      return inbox[0];
    });
    expect(received).toEqual([2, 0, 1]);
  });

  test.each(['throws', 'rejects'])('aborts the others when one function %s', async (how) => {
    const world = await worldOf(3);
    const bug = new Error('a bug on rank 1');
    const others: Promise<unknown>[] = [];
    const running = world.run(({ rank }) => {
      if (rank !== 1) return (others[others.length] = barrier());
      if (how === 'throws') throw bug;
      return sleep(5).then(() => Promise.reject(bug));
    });
    await expect(running).rejects.toBe(bug);
    expect(await reasonsOf(others)).toEqual(Array(2).fill(failure('ERR_ABORTED', bug.message)));
  });

  test('a Sync call throws unless its peers have called', async () => {
    const world = await worldOf(2);
    expect(() => world.ranks[0]!.barrierSync()).toThrow(invalid('collectives run --backend mock'));

    const [first, second] = (await worldOf(2)).ranks;
    const early = first!.allreduce(1);
    expect([second!.allreduceSync(2), await early]).toEqual([3, 3]);
  });
});

test("calls logs the program's calls, and none of the package's own", async () => {
  const world = await worldOf(2, { like: 'hccl' });
  await world.run(async (communicator) => {
    await communicator.allreduce(new Float64Array(5), { op: 'prod' });
    await communicator.broadcast(new Uint16Array(3), { dtype: 'bfloat16' });
    await communicator.allreduce(1n);
    await communicator.allgatherObject({});
    await communicator.barrier();
    await (await communicator.split({ color: 0 })).close();
  });
  expect(world.calls).toHaveLength(12);
  expect(world.calls.filter(({ rank }) => rank === 1)).toMatchObject([
    { rank: 1, operation: 'allreduce', op: 'prod', dtype: 'float64', count: 5 },
    { operation: 'broadcast', dtype: 'bfloat16', count: 3 },
    { operation: 'allreduce', op: 'sum', dtype: 'int64', count: 1 },
    { operation: 'allgatherObject' },
    { operation: 'barrier' },
    { operation: 'split' },
  ]);
});

describe('faults', () => {
  test.each([0, 2])('kill(%i) loses the rank, also to itself', async (victim) => {
    const world = await worldOf(3);
    const pending = reasonsOf([world.ranks[1]!.allreduce(1)]);
    world.kill(victim);
    const later = await reasonsOf(world.ranks.map((it) => it.allreduce(1)));
    expect([...(await pending), ...later]).toMatchObject(
      Array(4).fill({ code: 'ERR_PEER_LOST', ranks: [victim] }),
    );
  });

  test("stall keeps a rank's calls from arriving", async () => {
    const world = await worldOf(3, { timeout: 1000, joinTimeout: 30_000 });
    world.stall(1);
    const reasons = await reasonsOf(world.ranks.map((it) => it.allreduce(1)));
    expect(reasons).toMatchObject(Array(3).fill({ code: 'ERR_TIMEOUT', ranks: [1] }));
  });

  test('failNext fails the next call on every rank, naming one', async () => {
    const world = await worldOf(3);
    expect(await world.run(() => allreduce(1))).toEqual([3, 3, 3]);
    world.failNext(2);
    expect(await reasonsOf(world.ranks.map((it) => it.allreduce(1)))).toMatchObject(
      Array(3).fill({ code: 'ERR_BACKEND', ranks: [2], status: expect.any(Number) }),
    );
  });

  test.each(['kill', 'stall', 'failNext'] as const)(
    '%s refuses a rank out of range',
    async (fault) => {
      const world = await worldOf(2);
      expect(() => world[fault](2)).toThrow(invalid(/rank must be .*2/));
    },
  );
});
