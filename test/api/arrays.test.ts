import { runInNewContext } from 'node:vm';
import { CollectiveError } from 'node-collectives';
import { describe, expect, test } from 'vitest';
import { CLASSES, DTYPES, isHalf } from '../conformance/reference.js';
import { startJob } from '../support/job.js';
import { connectOne, connectPair, failure, invalid } from './local.js';

describe.each(['cpu', 'mock'] as const)('on %s', (backend) => {
  test.each([
    ['Buffer', (values: number[]) => Buffer.from(values)],
    ['Uint8ClampedArray', (values: number[]) => Uint8ClampedArray.from(values)],
  ])('a new result for a %s is one too', async (_, make) => {
    const ranks = await connectPair({ backend });
    const results = await Promise.all(ranks.map((it) => it.allgather(make([it.rank, 200]))));
    for (const result of results) expect(result).toStrictEqual(make([0, 200, 1, 200]));
  });

  test('a small Buffer is reduced without touching the rest of its pool', async () => {
    const ranks = await connectPair({ backend });
    const [before, first, second, after] = [9, 1, 2, 9].map((byte) => Buffer.from([byte, byte]));
    await Promise.all([ranks[0].allreduce(first!), ranks[1].allreduce(second!)]);
    expect([before, first, second, after].map((it) => it!.toString('hex'))).toEqual([
      '0909',
      '0303',
      '0303',
      '0909',
    ]);
  });

  test("another realm's arrays are accepted, as Jest makes them", async () => {
    const ranks = await connectPair({ backend });
    const foreign = (): Float32Array => runInNewContext('Float32Array.of(1, 2)');
    const sums = await Promise.all(ranks.map((rank) => rank.allreduce(foreign())));
    expect(sums.map((sum) => [...sum])).toEqual(Array(2).fill([2, 4]));
  });

  test('async calls refuse a resizable buffer, and sync ones take it', async () => {
    const communicator = await connectOne({ backend });
    const buffer: ArrayBuffer = Reflect.construct(ArrayBuffer, [8, { maxByteLength: 16 }]);
    const [data, out] = [Float32Array.of(1, 2), new Float32Array(buffer)];
    await expect(communicator.allreduce(out)).rejects.toEqual(invalid('resizable'));
    await expect(communicator.allreduce(data, { out })).rejects.toEqual(invalid('resizable'));
    expect([...communicator.allreduceSync(data, { out })]).toEqual([1, 2]);
  });

  test('a list that comes again is checked for what has changed in it', async () => {
    const communicator = await connectOne({ backend });
    const list = [Float32Array.of(1), Float32Array.of(2)];
    await communicator.allreduce(list);
    const buffer: ArrayBuffer = Reflect.construct(ArrayBuffer, [4, { maxByteLength: 8 }]);
    list[1] = new Float32Array(buffer);
    communicator.allreduceSync(list);
    await expect(communicator.allreduce(list)).rejects.toEqual(invalid('resizable'));
  });

  test.each([4096, 4097, 200_000])('a list may hold %i arrays', async (length) => {
    const ranks = await connectPair({ backend });
    const wholes = ranks.map(() => Int32Array.from({ length }, (_, index) => index));
    const cut = (whole: Int32Array) => Array.from(whole, (at) => whole.subarray(at, at + 1));
    await Promise.all(ranks.map((it) => it.allreduce(cut(wholes[it.rank]!))));
    for (const whole of wholes) expect(whole.findIndex((sum, at) => sum !== 2 * at)).toBe(-1);
  });

  test('an array can be transferred once its call has settled', async () => {
    const ranks = await connectPair({ backend });
    const sums = await Promise.all(
      ranks.map((rank) => rank.allreduce(new Int32Array(1e5).fill(2))),
    );
    for (const sum of sums) {
      const moved = structuredClone(sum, { transfer: [sum.buffer] });
      expect([sum.length, moved.length, moved.at(-1)]).toEqual([0, 1e5, 4]);
    }
  });

  test('a receive into an array that its batch sends is refused, and its sender is told', async () => {
    const [first, second] = await connectPair({ backend });
    const [shared, inbox] = [Int32Array.of(1, 2), new Int32Array(2)];
    const results = await Promise.allSettled([
      first.send(shared, { to: 1 }),
      first.recv(shared, { from: 1 }),
      second.send(Int32Array.of(3, 4), { to: 0 }),
      second.recv(inbox, { from: 0 }),
    ]);
    expect(results).toMatchObject([
      { status: 'fulfilled' },
      { reason: invalid('overlap') },
      { reason: { code: 'ERR_MISMATCH', ranks: [0] } },
      { status: 'fulfilled' },
    ]);
    expect([...shared, ...inbox]).toEqual([1, 2, 1, 2]);
  });

  describe('alloc', () => {
    test('gives a zeroed array of every dtype that has a class', async () => {
      const communicator = await connectOne({ backend });
      for (const dtype of DTYPES.filter((dtype) => !isHalf(dtype))) {
        for (const length of [0, 1, 1031]) {
          expect(communicator.alloc(dtype as 'int8', length)).toStrictEqual(
            new CLASSES[dtype](length),
          );
        }
      }
    });

    test.each([
      ['bfloat16', 4, /uint16/],
      ['float', 4, /dtype must be .*"float"/],
      ['int8', -1, /length must be .*-1/],
      ['int8', 1.5, /length must be .*1\.5/],
      ['int8', '4', /length must be .*"4"/],
    ])('refuses %j of length %j', async (dtype, length, says) => {
      const communicator = await connectOne({ backend });
      expect(() => communicator.alloc(dtype as never, length as never)).toThrow(invalid(says));
    });

    test('refuses more than there is, and stays usable', async () => {
      const communicator = await connectOne({ backend });
      expect(() => communicator.alloc('float64', 2 ** 50)).toThrow(CollectiveError);
      expect(communicator.allreduceSync(communicator.alloc('int8', 1).fill(3))[0]).toBe(3);
    });

    test('gives arrays that serve other communicators, and outlive their own', async () => {
      const [makers, users] = [await connectPair({ backend }), await connectPair({ backend })];
      const arrays = makers.map((maker) => maker.alloc('float32', 100_000).fill(1));
      await Promise.all(makers.map((maker) => maker.allreduce(arrays[maker.rank]!)));
      await Promise.all(users.map((user) => user.allreduce(arrays[1 - user.rank]!)));
      await Promise.all(makers.map((maker) => maker.close()));
      await Promise.all(users.map((user) => user.allreduce(arrays[user.rank]!)));
      expect(arrays.map((array) => new Set(array))).toEqual([new Set([8]), new Set([8])]);
      expect(() => makers[0].alloc('int8', 1)).toThrow(failure('ERR_CLOSED'));
    });

    test('takes back collected arrays, and zeroes what it hands out again', async () => {
      // Left to itself, glibc keeps up to 80 MiB of what has been freed, which would look like a leak.
      const env = { MALLOC_MMAP_THRESHOLD_: '131072' };
      const job = await startJob(2, { options: { backend }, env, nodeFlags: ['--expose-gc'] });
      const seen = await job.run(async ({ communicator, sleep }) => {
        const [rounds, bytes] = [30, 8 << 20];
        const start = process.memoryUsage.rss();
        let right = 0;
        for (let round = 1; round <= rounds; round++) {
          const array = communicator.alloc('uint8', bytes);
          const zeroed = Buffer.alloc(bytes).equals(array);
          await communicator.allreduce(array.fill(round));
          if (zeroed && Buffer.alloc(bytes, 2 * round).equals(array)) right++;
          globalThis.gc!();
          await sleep(0);
        }
        return { right, keptAll: process.memoryUsage.rss() - start > (rounds * bytes) / 2 };
      });
      expect(seen).toEqual(Array(2).fill({ right: 30, keptAll: false }));
    });
  });
});

test('on cpu, a rank needs at most 16 MiB besides Node and its arrays', async () => {
  const job = await startJob(2, { join: false });
  const growth = await job.run(async ({ api }) => {
    const data = new Float32Array(64 << 20).fill(1);
    const before = process.memoryUsage.rss();
    const communicator = await api.init({ backend: 'cpu' });
    await communicator.allreduce(data);
    communicator.reduceSync(data);
    return process.resourceUsage().maxRSS * 1024 - before;
  });
  for (const bytes of growth) expect(bytes).toBeLessThan(16 << 20);
});
