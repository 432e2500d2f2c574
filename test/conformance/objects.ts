import { expect, test } from 'vitest';
import type { Part } from './suite.js';

/** A value whose size differs on each rank, and which holds much that JSON would lose. */
function valueOf(rank: number) {
  const value = {
    rank,
    text: 'é😀'.repeat(rank * 151),
    big: 2n ** 70n + BigInt(rank),
    missing: undefined,
    zero: -0,
    date: new Date(rank * 1e9),
    map: new Map([[rank, new Set([NaN, null])]]),
    weights: Float32Array.of(rank, 0.5),
    self: {},
  };
  value.self = value;
  return value;
}

export const objects: Part = ({ subject: { size }, job }) => {
  const values = Array.from({ length: size }, (_, rank) => valueOf(rank));

  test.each(['broadcastObject', 'broadcastObjectSync'] as const)(
    '%s clones from every root',
    async (method) => {
      const results = await job.runEach(
        async ({ communicator, size }, [method, value]) => {
          const clones = [await communicator[method](value)];
          for (let root = 0; root < size; root++)
            clones.push(await communicator[method](value, { root }));
          if (clones.includes(value)) throw new Error('The root too must get a clone');
          return clones;
        },
        values.map((value) => [method, value] as const),
      );
      for (const clones of results) expect(clones).toStrictEqual([values[0], ...values]);
    },
  );

  test.each(['allgatherObject', 'allgatherObjectSync'] as const)(
    '%s lists clones in rank order',
    async (method) => {
      const results = await job.runEach(
        ({ communicator }, [method, value]) => communicator[method](value),
        values.map((value) => [method, value] as const),
      );
      for (const clones of results) expect(clones).toStrictEqual(values);
    },
  );

  test('ranks that all post recvObject first, and send later, all finish', async () => {
    const results = await job.runEach(async ({ communicator, rank, size }, value) => {
      const receive = communicator.recvObject();
      await communicator.barrier();
      await communicator.sendObject(value, { to: (rank + 1) % size, tag: 'ring' });
      return await receive;
    }, values);
    for (const [rank, result] of results.entries()) {
      const from = (rank + size - 1) % size;
      expect(result).toStrictEqual({ value: values[from], from, tag: 'ring' });
    }
  });

  test('messages neither wait for a collective nor hold one up', async () => {
    const results = await job.run(async ({ communicator, rank, size }) => {
      // Each rank but the first enters the collective only on word from one that is inside it.
      const token =
        rank === 0 ? [] : communicator.recvObjectSync<number[]>({ from: rank - 1 }).value;
      const sum = communicator.allreduce(1);
      communicator.sendObjectSync([...token, rank], { to: (rank + 1) % size });
      return [await sum, rank === 0 ? (await communicator.recvObject()).value : token];
    });
    const upTo = (end: number) => [...Array(end).keys()];
    expect(results).toEqual(upTo(size).map((rank) => [size, upTo(rank || size)]));
  });

  test('undefined and other primitives are values too', async () => {
    const primitives = [undefined, null, '', 0, false, 7n, 'seven', NaN].slice(0, size);
    const results = await job.runEach(
      ({ communicator }, value) =>
        Promise.all([communicator.broadcastObject(value), communicator.allgatherObject(value)]),
      primitives,
    );
    for (const result of results) expect(result).toStrictEqual([undefined, primitives]);
  });

  test('the clone is taken at the call, and takes one place in the order', async () => {
    const results = await job.run(({ communicator, rank }) => {
      const value = { rank };
      const calls = Promise.all([
        communicator.allreduce(1),
        communicator.broadcastObject(value),
        communicator.allreduce(2),
        communicator.allgatherObject(value),
        communicator.allreduce(3),
      ]);
      value.rank = -1;
      return calls;
    });
    const all = values.map(({ rank }) => ({ rank }));
    for (const result of results) expect(result).toEqual([size, all[0], 2 * size, all, 3 * size]);
  });
};
