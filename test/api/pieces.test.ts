// `shard`, and how `counts` are read. The conformance suite checks the calls that take them.
import { expect, test } from 'vitest';
import { connectAll, connectOne, connectPair, invalid } from './local.js';

test.each([
  [0, [0, 0, 0, 0]],
  [2, [0, 1, 2, 2]],
  [6, [0, 2, 4, 6]],
  [7, [0, 3, 5, 7]],
  [2 ** 40 + 1, [0, 366503875926, 733007751852, 2 ** 40 + 1]],
])('shard divides %i among three ranks, the first of which get more', async (length, bounds) => {
  const counts = [0, 1, 2].map((rank) => bounds[rank + 1]! - bounds[rank]!);
  for (const { rank, shard } of await connectAll(3))
    expect(shard(length)).toEqual({ begin: bounds[rank], end: bounds[rank + 1], counts });
});

test('shard refuses what is no length, and takes no turn', async () => {
  const pair = await connectPair();
  for (const length of [-1, 1.5, NaN, Infinity, '4', undefined])
    expect(() => pair[0].shard(length as number)).toThrow(invalid('length must be'));
  expect(await Promise.all(pair.map((rank) => rank.allreduce(1)))).toEqual([2, 2]);
});

test.each([
  ['an Int32Array', Int32Array.of(1, 2)],
  ['a BigInt64Array', BigInt64Array.of(1n, 2n)],
  ['an array-like', { length: 2, 0: 1, 1: 2 }],
])('counts may be %s', async (_, counts) => {
  const calls = (await connectPair()).map(({ rank, allgather }) =>
    allgather(Int8Array.from(rank ? [2, 3] : [1]), { counts: counts as never }),
  );
  expect(await Promise.all(calls)).toEqual(Array(2).fill(Int8Array.of(1, 2, 3)));
});

test.each([
  ['allgather', 1, /counts must be an array/],
  ['allgather', '1', /counts must be an array/],
  ['allgather', null, /counts must be an array/],
  ['allgather', [], /counts\.length must be the job's size, 1/],
  ['allgather', ['1'], /counts\[0\] must be .*"1"/],
  ['allgather', [Infinity], /counts\[0\] must be .*Infinity/],
  ['scatter', [2], /counts\[0\] is 2, but this rank's data has 1/],
  ['reduceScatter', [0], /counts add up to 0, but data has 1/],
  ['alltoallv', undefined, /counts must be how many/],
  ['alltoall', [1], /alltoall takes no option "counts"/],
] as const)('%s refuses counts of %j', async (method, counts, says) => {
  const call = (await connectOne())[method] as (...args: unknown[]) => Promise<unknown>;
  await expect(call(new Int8Array(1), { counts })).rejects.toEqual(invalid(says));
});

test("an alltoallv's result outlives a transfer of the array that it was sent from", async () => {
  const [first, second] = await connectPair();
  const [data, counts] = [Int8Array.of(1, 2, 3), [1, 2]];
  const call = first.alltoallv(data, { counts });
  structuredClone(data, { transfer: [data.buffer] });
  const other = await second.alltoallv(Int8Array.of(4, 5, 6), { counts });
  expect([(await call).data, other.data]).toEqual([Int8Array.of(1, 4), Int8Array.of(2, 3, 5, 6)]);
});

test('an alltoallv succeeds though its out is transferred meanwhile', async () => {
  const [first, second] = await connectPair();
  const [out, counts] = [new Int8Array(4), [1, 1]];
  const call = first.alltoallv(Int8Array.of(1, 2), { counts, out });
  const moved = structuredClone(out, { transfer: [out.buffer] });
  await second.alltoallv(Int8Array.of(3, 4), { counts });
  expect((await call).counts).toEqual([1, 1]);
  expect(moved).toEqual(Int8Array.of(1, 3, 0, 0));
});

test('an alltoallv succeeds though its out on the card is freed meanwhile', async () => {
  const [first, second] = await connectPair({ backend: 'mock' });
  const [out, counts] = [first.device!.alloc('int8', 4), [1, 1]];
  const call = first.alltoallv(Int8Array.of(1, 2), { counts, out });
  const read = out.read();
  out.free();
  await second.alltoallv(Int8Array.of(3, 4), { counts });
  expect(await call).toEqual({ counts: [1, 1], data: out });
  expect((await read).subarray(0, 2)).toEqual(Int8Array.of(1, 3));
});

test('methods work when destructured', async () => {
  const { allreduceSync, scan, alltoallvSync, barrier, alloc, split, close } = await connectOne();
  expect(allreduceSync({ n: 2 })).toEqual({ n: 2 });
  expect(await scan(alloc('int8', 1), { op: 'and', exclusive: true })).toEqual(Int8Array.of(-1));
  expect(alltoallvSync(Int8Array.of(7), { counts: [1] }).data).toEqual(Int8Array.of(7));
  const child = await split({ color: 0 });
  expect(child.size).toBe(1);
  await child.close();
  await close();
  await expect(barrier()).rejects.toMatchObject({ code: 'ERR_CLOSED' });
});

test("a shard's counts that were not passed on are named as the cause", async () => {
  const weights = new Float32Array(3);
  const refusals = (await connectPair()).map(async (it) => {
    const { begin, end } = it.shard(weights.length);
    const call = it.allgather(weights.subarray(begin, end), { out: weights });
    await expect(call).rejects.toEqual(invalid('For pieces of different lengths, pass counts'));
  });
  await Promise.all(refusals);
});
