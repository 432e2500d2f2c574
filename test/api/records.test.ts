// How a record is read. The conformance suite checks its results on every backend.
import { runInNewContext } from 'node:vm';
import type { Communicator } from 'node-collectives';
import { describe, expect, test } from 'vitest';
import { startJob } from '../support/job.js';
import { connectOne, connectPair, invalid } from './local.js';

const allreduce = (communicator: Communicator, data: unknown, options?: object) =>
  (communicator.allreduce as (...args: unknown[]) => Promise<unknown>)(data, options);

const nested = (levels: number, value: unknown): unknown =>
  levels ? { a: nested(levels - 1, value) } : value;

async function sumOfTwo(make: () => unknown) {
  const [first] = await Promise.all((await connectPair()).map((rank) => allreduce(rank, make())));
  return first;
}

test('a record may have 32 levels', async () => {
  expect(await sumOfTwo(() => nested(32, 1))).toEqual(nested(32, 2));
});

test('a record may be frozen, have no prototype, or come from another realm', async () => {
  const make = () =>
    Object.freeze({
      bare: Object.assign(Object.create(null), { n: 1 }),
      foreign: runInNewContext('({ n: 2 })'),
    });
  expect(await sumOfTwo(make)).toEqual({ bare: { n: 2 }, foreign: { n: 4 } });
});

test('a key named __proto__ is an ordinary one', async () => {
  const result = await sumOfTwo(() => JSON.parse('{ "__proto__": { "__proto__": 1 } }'));
  expect(JSON.stringify(result)).toBe('{"__proto__":{"__proto__":2}}');
});

test('an inner record under two keys is no cycle, and its array counts once', async () => {
  const make = () => {
    const inner = { n: 1, array: Int8Array.of(3) };
    return { a: inner, b: inner };
  };
  const inner = { n: 2, array: Int8Array.of(6) };
  expect(await sumOfTwo(make)).toEqual({ a: inner, b: inner });
});

test('a record is read at the call, so that the program may then change it', async () => {
  const [first, second] = await connectPair();
  const make = () => ({ n: 1, list: [Int8Array.of(1)], inner: { n: 2 } });
  const record = make();
  const call = first.allreduce(record);
  record.n = record.inner.n = 100;
  record.list.pop();
  await second.allreduce(make());
  expect(await call).toEqual({ n: 2, list: [Int8Array.of(2)], inner: { n: 4 } });
});

test('records of many shapes keep their own layouts', async () => {
  const pair = await connectPair();
  for (let call = 0; call < 80; call++) {
    const key = `key${call % 40}`;
    const records = [
      { [key]: 1, key20x: 10 },
      { key20x: 20, [key]: 2 },
    ];
    const results = await Promise.all(pair.map((rank) => allreduce(rank, records[rank.rank])));
    expect(results).toEqual(Array(2).fill({ [key]: 3, key20x: 30 }));
  }
});

test.each([
  ['a string', { a: { name: 'x' } }, {}, /data\.a\.name must be .*"x"/],
  ['undefined', { 'a b': undefined }, {}, /data\["a b"\] must be .*undefined/],
  ['a Map', { a: new Map() }, {}, /data\.a must be .*Map/],
  ['a list of numbers', { a: [1, 2] }, {}, /data\.a must be .*Float32Array\.from/],
  ['a list of records', { a: [new Int8Array(1), {}] }, {}, /data\.a\[1\] must be a TypedArray/],
  ['a bigint past int64', { a: 2n ** 63n }, {}, /data\.a must be .*int64/],
  ['a number under xor', { a: 1n, b: 1 }, { op: 'xor' }, /needs integers.* in data\.b/],
  ['a bigint under avg', { a: 1, b: 1n }, { op: 'avg' }, /needs floats.* in data\.b/],
  ['an out', { a: 1 }, { out: new Float64Array(1) }, /of a record takes no option "out"/],
])('a record with %s is refused by name', async (_, record, options, says) => {
  await expect(allreduce(await connectOne(), record, options)).rejects.toEqual(invalid(says));
});

test('a record that doubles at every level is refused before it fills the memory', async () => {
  let record: object = { list: Array(1000).fill(new Int8Array(1)) };
  for (let level = 0; level < 30; level++) record = { a: record, b: record };
  await expect(allreduce(await connectOne(), record)).rejects.toEqual(invalid('1000000 values'));
});

test('numbers count towards that limit too', async () => {
  const inner = Object.fromEntries(Array.from({ length: 1000 }, (_, key) => [key, 0]));
  const record = Object.fromEntries(Array.from({ length: 1001 }, (_, key) => [key, inner]));
  await expect(allreduce(await connectOne(), record)).rejects.toEqual(invalid('1000000 values'));
});

test('an instance of a class is refused, with the way to pass its fields', async () => {
  const model = new (class {
    weights = new Float32Array(1);
  })();
  const one = await connectOne();
  for (const data of [model, { model }])
    await expect(allreduce(one, data)).rejects.toEqual(invalid('pass { ...object }'));
});

describe('top-level calls that are made before the job has joined', () => {
  const startPair = () => startJob(2, { join: false, env: { COLLECTIVES_BACKEND: 'cpu' } });

  test('take records, scalars and counts as they were at the call', async () => {
    const job = await startPair();
    const seen = await job.run(async ({ api, rank }) => {
      const array = Int32Array.of(rank + 1);
      const record = { n: 1, inner: { array }, list: [array] };
      const counts = [1, 2];
      const calls = [
        api.allreduce(record),
        api.reduce({ n: 3n }, { root: 1 }),
        api.broadcast({ rank }, { root: 1 }),
        api.scan(5, { exclusive: true }),
        api.allgather(rank),
        api.alltoallv(Int8Array.of(1, 2, 3), { counts }),
      ] as const;
      record.n = 100;
      record.list.pop();
      counts.reverse();
      const results = await Promise.all(calls);
      return { results, isSameArray: results[0].inner.array === array };
    });
    const array = Int32Array.of(3);
    const expected = [0, 1].map((rank) => [
      { n: 2, inner: { array }, list: [array] },
      rank ? { n: 6n } : undefined,
      { rank: 1 },
      5 * rank,
      Float64Array.of(0, 1),
      { data: Int8Array.from(rank ? [2, 3, 2, 3] : [1, 1]), counts: [rank + 1, rank + 1] },
    ]);
    expect(seen).toEqual(expected.map((results) => ({ results, isSameArray: true })));
  });

  test('are refused in the same words as later ones, and keep their turns', async () => {
    const job = await startPair();
    const seen = await job.run(async ({ api, failureOf }) => {
      const cyclic: Record<string, unknown> = {};
      cyclic.self = cyclic;
      const attempt = () =>
        Promise.all([
          failureOf(api.allreduce(cyclic as never)),
          failureOf(api.gather({ n: 1 } as never)),
          failureOf(api.reduce({ text: 'x' } as never)),
        ]).then((failures) => failures.map(({ message }) => message));
      return { early: await attempt(), late: await attempt(), next: await api.allreduce(1) };
    });
    for (const { early, late, next } of seen) {
      expect(late[0]).toContain('data.self is a record that contains itself');
      expect({ early, next }).toEqual({ early: late, next: 2 });
    }
  });
});
