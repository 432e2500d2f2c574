// The mock world, card memory, and the errors that a call can give.
import { allreduce, CollectiveError, init, type Communicator } from 'node-collectives';
import { createMockWorld } from 'node-collectives/mock';
import { describe, expect, onTestFinished, test } from 'vitest';

/** The default timeout of 2 s could pass on a busy machine. */
async function worldOf(size: number, options: Parameters<typeof createMockWorld>[1] = {}) {
  const world = await createMockWorld(size, { timeout: 30_000, ...options });
  onTestFinished(() => world.close());
  return world;
}

async function failureOf(call: () => unknown) {
  const error = await (async () => call())().then(
    () => undefined,
    (error: unknown) => error,
  );
  expect(error).toBeInstanceOf(CollectiveError);
  const { code, ranks, status } = error as CollectiveError;
  return { code, ranks, status };
}

const barrierFailure = (comm: Communicator) => failureOf(() => comm.barrier());
const thrice = (code: string, rank: number) => Array(3).fill({ code, ranks: [rank] });

describe('a mock world', () => {
  test.each([undefined, 'bkcl', 'hccl'] as const)('computes, like %s', async (like) => {
    const world = await worldOf(3, like && { like });
    expect(world.ranks.map(({ rank, size, backend }) => [rank, size, backend])).toEqual(
      [0, 1, 2].map((rank) => [rank, 3, 'mock']),
    );
    expect(await world.run(async (comm) => (await init()) === comm)).toEqual([true, true, true]);
    const products = await world.run(({ rank }) => allreduce(rank + 2, { op: 'prod' }));
    expect(products).toEqual([24, 24, 24]);
  });

  test("records each call under the world's rank", async () => {
    const world = await worldOf(2);
    await world.run(async (comm) => {
      await comm.allreduce([new Int16Array(2), new Int16Array(3)], { op: 'max' });
      const reversed = await comm.split({ color: 0, key: -comm.rank });
      await reversed.broadcast(new Float32Array(4));
      if (comm.rank === 1) await (await comm.split({ color: 0 })).barrier();
      else await comm.split({ color: undefined });
    });
    const calls = world.calls.filter(({ rank }) => rank === 1);
    expect(calls.map(({ operation, op, dtype, count }) => [operation, op, dtype, count])).toEqual([
      ['allreduce', 'max', 'int16', 5],
      ['split', undefined, undefined, undefined],
      ['broadcast', undefined, 'float32', 4],
      ['split', undefined, undefined, undefined],
      ['barrier', undefined, undefined, undefined],
    ]);
  });

  test('run() rejects with what a rank throws', async () => {
    const error = new RangeError('no such batch');
    const running = (await worldOf(2)).run(async (comm) => {
      if (comm.rank === 1) throw error;
      await comm.barrier();
    });
    await expect(running).rejects.toBe(error);
  });
});

describe('card memory', () => {
  test('is written, reduced, viewed, wrapped and read', async () => {
    const world = await worldOf(2);
    await world.run(async (comm) => {
      const device = comm.device!;
      expect([device.index, device.name]).toEqual([comm.rank, expect.any(String)]);
      const data = device.alloc('float32', 4);
      expect([data.dtype, data.length, typeof data.pointer]).toEqual(['float32', 4, 'bigint']);
      await data.write(Float32Array.of(1, 2, 3, 4).map((value) => value + 10 * comm.rank));
      expect(await comm.allreduce(data)).toBe(data);
      expect(await data.read()).toEqual(Float32Array.of(12, 14, 16, 18));

      const out = new Float32Array(2);
      expect(await data.subarray(1, -1).read(out)).toBe(out);
      expect(out).toEqual(Float32Array.of(14, 16));
      const wrapped = device.wrap(data.pointer + 8n, 'float32', 2);
      expect(await comm.allreduce(wrapped, { out })).toEqual(Float32Array.of(32, 36));
      const gathered = await comm.allgather(data.subarray(comm.rank, comm.rank + 1));
      expect(await gathered.read()).toEqual(Float32Array.of(12, 14));

      const view = data.subarray();
      data.free();
      expect(await failureOf(() => view.read())).toMatchObject({ code: 'ERR_INVALID_ARGUMENT' });
    });
  });

  test.each([
    ['float16', 0x3c00],
    ['bfloat16', 0x3f80],
  ] as const)('holds %s, in which 1 + 1 has the bits 0x4000', async (dtype, one) => {
    const sums = await (
      await worldOf(2)
    ).run(async (comm) => {
      const data = comm.device!.alloc(dtype, 1);
      await data.write(Uint16Array.of(one));
      return (await comm.allreduce(data)).read();
    });
    expect(sums).toEqual([Uint16Array.of(0x4000), Uint16Array.of(0x4000)]);
  });
});

describe('errors', () => {
  test('a program can make its own CollectiveError', () => {
    const cause = new Error('cause');
    const error = new CollectiveError('ERR_BACKEND', 'text', { ranks: [1], status: 7, cause });
    expect(error).toBeInstanceOf(Error);
    expect(error).toMatchObject({ name: 'CollectiveError', code: 'ERR_BACKEND', message: 'text' });
    expect([error.ranks, error.status, error.cause]).toEqual([[1], 7, cause]);
    expect(new CollectiveError('ERR_CLOSED', 'text').ranks).toEqual([]);
  });

  test.each<[string, string, (comm: Communicator) => unknown]>([
    ['ERR_INVALID_ARGUMENT', 'avg of integers', (it) => it.allreduce(1n, { op: 'avg' })],
    ['ERR_INVALID_ARGUMENT', 'no such root', (it) => it.broadcast(new Int8Array(1), { root: 2 })],
    ['ERR_INVALID_ARGUMENT', 'a misspelt option', (it) => it.barrier({ nmae: 'a' } as object)],
    ['ERR_INVALID_ARGUMENT', 'a Sync call on one thread', (it) => it.barrierSync()],
    ['ERR_OUT_OF_MEMORY', 'too much card memory', (it) => it.device!.alloc('float64', 2 ** 45)],
  ])('%s for %s leaves the communicator usable', async (code, _what, call) => {
    const world = await worldOf(2);
    expect(await world.run((comm) => failureOf(() => call(comm)))).toMatchObject([
      { code },
      { code },
    ]);
    expect(await world.run((comm) => comm.allreduce(comm.rank + 1))).toEqual([3, 3]);
  });

  test('ERR_MISMATCH names the odd rank, writes nothing, and costs only that call', async () => {
    const world = await worldOf(3);
    await world.run(async (comm) => {
      const data = Int32Array.of(comm.rank + 1);
      const failure = await failureOf(() => comm.allreduce(data, { name: comm.rank ? 'a' : 'b' }));
      expect(failure).toMatchObject({ code: 'ERR_MISMATCH', ranks: [0] });
      expect(await comm.allreduce(data)).toEqual(Int32Array.of(6));
    });
  });

  test('ERR_PEER_LOST follows kill()', async () => {
    const world = await worldOf(3);
    world.kill(1);
    expect(await world.run(barrierFailure)).toMatchObject(thrice('ERR_PEER_LOST', 1));
  });

  test('ERR_TIMEOUT follows stall(), with the default timeout', async () => {
    const world = await createMockWorld(3);
    onTestFinished(() => world.close());
    world.stall(2);
    const failures = await world.run(barrierFailure);
    expect(failures).toMatchObject(Array(3).fill({ code: 'ERR_TIMEOUT' }));
    expect(failures[0]!.ranks).toContain(2);
  });

  test('ERR_BACKEND follows failNext(), with a status', async () => {
    const world = await worldOf(3);
    world.failNext(1);
    const failures = await world.run((comm) => failureOf(() => comm.allreduce(new Int32Array(99))));
    expect(failures).toMatchObject(thrice('ERR_BACKEND', 1));
    expect(failures[1]!.status).toEqual(expect.any(Number));
  });

  test('ERR_ABORTED follows abort(), and carries its reason', async () => {
    const world = await worldOf(3);
    world.ranks[2]!.abort('the disk is full');
    expect(await world.run(barrierFailure)).toMatchObject(thrice('ERR_ABORTED', 2));
    await expect(world.ranks[0]!.barrier()).rejects.toThrow('the disk is full');
  });

  test.each(['close', Symbol.asyncDispose] as const)('ERR_CLOSED follows %s', async (method) => {
    const world = await worldOf(2);
    const children = await world.run((comm) => comm.split({ color: 0 }));
    await world[method]();
    for (const comm of [...world.ranks, ...children]) {
      expect(await barrierFailure(comm)).toMatchObject({ code: 'ERR_CLOSED' });
    }
  });
});
