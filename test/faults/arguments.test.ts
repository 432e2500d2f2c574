// A call reads its arguments once, when it is made, and believes only the engine about an array.
import { describe, expect, test } from 'vitest';
import { connectOne, connectPair, failure, invalid } from '../api/local.js';
import { startJob } from '../support/job.js';

// TypeScript's ES2022 library does not know resizable buffers.
const resizableBuffer = (): ArrayBuffer =>
  Reflect.construct(ArrayBuffer, [4, { maxByteLength: 8 }]);

function revokedProxy() {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  return proxy;
}

describe.each([
  ['a revoked Proxy', revokedProxy],
  ['an object with no prototype', () => Object.create(null)],
  ['an error whose message is a symbol', () => Object.assign(new Error(), { message: Symbol() })],
])('a getter that throws %s', (_, make) => {
  const throwing = <Rest = object>(key: string | number, rest = {} as Rest) =>
    Object.defineProperty(rest, key, {
      get: () => {
        throw make();
      },
    });

  test('refuses the call, which still takes its turn', async () => {
    const [first, second] = await connectPair();
    const data = () => new Float32Array(1);
    const pairs = [
      () => [first.allreduce(1, throwing('op')), second.allreduce(1)],
      () => [first.allreduce(throwing(0, [data()])), second.allreduce([data()])],
      () => [first.send(data(), throwing('name', { to: 1 })), second.recv(data(), { from: 0 })],
    ];
    for (const issue of pairs) {
      const reasons = await Promise.all(issue().map((call) => call.catch(({ code }) => code)));
      expect(reasons).toEqual(['ERR_INVALID_ARGUMENT', 'ERR_MISMATCH']);
    }
    expect(await Promise.all([first.allreduce(1), second.allreduce(2)])).toEqual([3, 3]);
  });
});

test('each option and each element of a list is read once', async () => {
  const communicator = await connectOne();
  const reads: PropertyKey[] = [];
  const watched = <const Target extends object>(target: Target) =>
    new Proxy(target, { get: (it, key) => (reads.push(key), Reflect.get(it, key)) });
  const data = new Float32Array(2);
  for (const issue of [
    () => communicator.reduce(data, watched({ op: 'max', root: 0, out: data, name: 'a' })),
    () => communicator.allreduceSync(watched([data, new Int32Array(1)])),
    () => communicator.send([] as never, watched({ to: 0 })).catch(() => {}),
  ]) {
    reads.length = 0;
    const result = issue();
    expect(reads.length).toBeGreaterThan(0);
    expect(reads).toEqual([...new Set(reads)]);
    await result;
  }
});

test('a call from inside a getter does not change the call that it interrupts', async () => {
  const communicator = await connectOne();
  const resizable = new Float32Array(resizableBuffer());
  const list = Object.defineProperty([], 0, { get: () => (communicator.barrierSync(), resizable) });
  await expect(communicator.allreduce(list)).rejects.toEqual(invalid('resizable'));
});

test('a getter that closes the communicator makes its own call reject', async () => {
  const communicator = await connectOne();
  const options = {
    get to() {
      void communicator.close();
      return 0;
    },
  };
  await expect(communicator.send(new Int32Array(1), options)).rejects.toEqual(
    failure('ERR_CLOSED', 'closed'),
  );
});

test('a batch ends where the program yields, also while the job joins', async () => {
  const job = await startJob(2, { join: false });
  const results = await job.run(async ({ api, rank, sleep }) => {
    const data = Int32Array.of(rank);
    if (rank === 1) {
      await sleep(300);
      await api.recv(data, { from: 0 });
      await api.send(Int32Array.of(data[0]! + 5), { to: 0 });
    } else {
      const sent = api.send(data, { to: 1 });
      await sleep(1);
      await Promise.all([sent, api.recv(data, { from: 1 })]);
    }
    return data[0];
  });
  expect(results).toEqual([5, 0]);
});

test("an array's own properties cannot misstate it", async () => {
  const communicator = await connectOne({ backend: 'mock' });
  const lying = <Array>(array: Array, claims: object) =>
    Object.defineProperties(array, Object.getOwnPropertyDescriptors(claims));
  const host = lying(Int32Array.of(1, 2, 3), { length: 1 });
  const card = lying(communicator.device!.alloc('int32', 3), { length: 1, dtype: 'float64' });
  await card.write(host);
  expect(await communicator.allgather(host)).toEqual(Int32Array.of(1, 2, 3));
  expect(await (await communicator.allgather(card)).read()).toEqual(Int32Array.of(1, 2, 3));

  const shrinkable = new Int32Array(resizableBuffer());
  await expect(
    communicator.allreduce(lying(shrinkable, { buffer: new ArrayBuffer(4) })),
  ).rejects.toEqual(invalid('resizable'));
});

describe('an option that a call does not take', () => {
  test.each([
    ['broadcast', 'from', 'root, dtype, name'],
    ['scatter', 'from', 'root, counts, source, dtype, name'],
    ['broadcastObject', 'from', 'root, name'],
    ['reduce', 'to', 'op, root, out, dtype, name'],
    ['gather', 'to', 'root, counts, out, dtype, name'],
    ['allgather', 'rooot', 'counts, out, dtype, name'],
  ])('is refused by %s if it is %s', async (call, key, own) => {
    const [first] = await connectPair();
    await expect(
      Reflect.get(first, call).call(first, new Float32Array(2), { [key]: 1 }),
    ).rejects.toEqual(invalid(`${call} takes no option "${key}". Its options are: ${own}`));
  });

  test('is ignored where that gives the result that was asked for', async () => {
    const ranks = await connectPair();
    const shared = { op: 'max', root: 1, to: 1, from: 0, color: 0 } as const;
    const results = ranks.map(async (it) => [
      await it.allreduce(it.rank, shared),
      await it.broadcastObject(it.rank, shared),
      await it.broadcastObject(it.rank, { from: 0 } as never),
    ]);
    expect(await Promise.all(results)).toEqual(Array(2).fill([1, 1, 0]));
  });

  test('is refused inside a Map', async () => {
    const options = new Map([['op', 'max']]) as never;
    await expect((await connectOne()).allreduce(1, options)).rejects.toEqual(invalid('a Map'));
  });
});

test('a value that is nested too deeply to be read is called that', async () => {
  const job = await startJob(1);
  const { cloned, error } = await job.ranks[0]!.run(async ({ communicator }) => {
    let value = null;
    for (let cloned = 0; ; cloned++) {
      for (let depth = 0; depth < 100; depth++) value = { value };
      const error = await communicator.broadcastObject(value).then(
        () => {},
        ({ name, code, message }) => ({ name, code, message }),
      );
      if (error) return { cloned, error };
    }
  });
  expect(cloned).toBeGreaterThan(10);
  expect(error).toEqual(failure('ERR_INVALID_ARGUMENT', 'nested too deeply'));
});

test('calls that are made while the job joins take their arguments at once', async () => {
  const job = await startJob(2, { join: false });
  const results = await job.run(async ({ api, rank }) => {
    const [a, b, moved] = [1, 10, 100].map((value) => Float32Array.of(value * (rank + 1)));
    const list = [a!];
    const shared = Object.create({ op: 'max' });
    const value = { step: 1 };
    const calls: Promise<unknown>[] = [api.allreduce(list)];
    list[0] = b!;
    calls.push(
      api.allreduce(list),
      api.allreduce(rank + 1, shared),
      api.broadcastObject(value),
      api.allreduce(moved!),
      api.barrier({ name: 'x' }),
    );
    Object.getPrototypeOf(shared).op = 'min';
    value.step = 2;
    if (rank === 0) structuredClone(moved, { transfer: [moved!.buffer] });
    const refused = api
      .allreduce(
        1,
        rank === 0
          ? {
              get op(): never {
                throw new Error('no');
              },
            }
          : {},
      )
      .catch(({ code }) => code);
    const [same, , most, cloned, sameArray] = await Promise.all(calls);
    return [
      a![0],
      b![0],
      same === list,
      most,
      cloned,
      sameArray === moved,
      moved![0],
      await refused,
      await api.allreduce(1),
    ];
  });
  expect(results).toEqual([
    [3, 30, true, 2, { step: 1 }, true, undefined, 'ERR_INVALID_ARGUMENT', 2],
    [3, 30, true, 2, { step: 1 }, true, 300, 'ERR_MISMATCH', 2],
  ]);
});
