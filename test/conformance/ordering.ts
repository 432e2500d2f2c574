import { expect, test } from 'vitest';
import type { Part } from './suite.js';
import { concatenate } from './values.js';
import { compare } from './verify.js';

export const ordering: Part = ({ subject: { size, memories }, job, longBytes }) => {
  const kinds = memories.filter((memory) => memory !== 'shared');
  const cases = kinds.flatMap((memory) =>
    [3, longBytes >> 4].map((length) => ({ memory, length })),
  );

  test.each(cases)("calls in flight see each other's results: $length $memory", async (given) => {
    const results = await job.run(async ({ communicator, rank, size }, { memory, length }) => {
      const start = Int32Array.from({ length }, (_, index) => index + rank);
      const card = memory === 'card' ? communicator.device!.alloc('int32', length) : undefined;
      const host = memory === 'alloc' ? communicator.alloc('int32', length) : start;
      host.set(start);
      const data = card ?? host;
      const spare = new Int32Array(length);

      const calls = [
        card?.write(start),
        communicator.allreduce(data, { op: 'max' }),
        communicator.allreduce([data]),
        communicator.send(data, { to: (rank + 1) % size }),
        communicator.recv(spare, { from: (rank + size - 1) % size }),
        communicator.reduce(data, { root: size - 1 }),
        communicator.broadcast(data, { root: size - 1 }),
      ];
      communicator.allreduceSync(data);
      const last = card ? await card.read() : host.slice();
      await Promise.all(calls);
      card?.free();
      return { spare, last };
    }, given);

    const largestTimes = (factor: number) =>
      Int32Array.from({ length: given.length }, (_, index) => (index + size - 1) * factor);
    for (const { spare, last } of results) {
      compare('the message', spare, { dtype: 'int32', values: largestTimes(size) });
      compare('the last result', last, { dtype: 'int32', values: largestTimes(size ** 3) });
    }
  });

  test.each(kinds)("uneven calls in flight see each other's results: %s", async (memory) => {
    const length = (longBytes >> 4) * size + 1;
    const start = Int32Array.from({ length }, (_, index) => index);
    const results = await job.run(
      async ({ communicator, rank, size }, { memory, start }) => {
        const { length } = start;
        const card = memory === 'card' ? communicator.device!.alloc('int32', length) : undefined;
        const host = memory === 'alloc' ? communicator.alloc('int32', length) : start;
        host.set(start);
        const whole = card ?? host;
        const { begin, end, counts } = communicator.shard(length);
        const own = whole.subarray(begin, end);
        const spare = new Int32Array(length);

        const calls = [
          card?.write(start),
          communicator.allreduce(whole),
          communicator.reduceScatter(whole, { counts, out: own }),
          communicator.allgather(own, { counts, out: whole }),
          communicator.send(whole, { to: (rank + 1) % size }),
          communicator.recv(spare, { from: (rank + size - 1) % size }),
          communicator.scan(whole),
        ];
        const [{ data }] = await Promise.all([communicator.alltoallv(whole, { counts }), ...calls]);
        const arrived = 'read' in data ? await data.read() : data;
        for (const array of [card, data]) if (array && 'free' in array) array.free();
        return { spare, arrived, begin, end };
      },
      { memory, start },
    );

    const gathered = start.map((value) => value * size ** 2);
    for (const { spare, arrived, begin, end } of results) {
      compare('the message', spare, { dtype: 'int32', values: gathered });
      const pieces = results.map((_, source) =>
        gathered.slice(begin, end).map((value) => value * (source + 1)),
      );
      compare('what arrived', arrived, { dtype: 'int32', values: concatenate('int32', pieces) });
    }
  });

  test('three hundred calls in flight, on arrays in every kind of memory', async () => {
    const results = await job.run(async ({ communicator, rank }, kinds) => {
      const arrays = Array.from({ length: 100 }, (_, index) => {
        const [memory, length] = [kinds[(index >> 3) % kinds.length], 1 + ((7 * index) % 90)];
        const start = new Int32Array(length).fill(index + rank);
        const card = memory === 'card' ? communicator.device!.alloc('int32', length) : undefined;
        const host = memory === 'alloc' ? communicator.alloc('int32', length) : start;
        host.set(start);
        return { card, host, written: card?.write(start) };
      });
      await Promise.all(arrays.map(({ written }) => written));
      // Each array is in three calls: two that are neighbours, and one that comes much later.
      const data = arrays.map(({ card, host }) => card ?? host);
      await Promise.all([
        ...data.flatMap((array) => [
          communicator.allreduce(array, { op: 'min' }),
          communicator.allreduce(array),
        ]),
        ...data.map((array) => communicator.allreduce(array)),
      ]);
      const read = await Promise.all(arrays.map(({ card, host }) => card?.read() ?? host));
      for (const { card } of arrays) card?.free();
      return read.map((array) => [...new Set(array)]);
    }, kinds);
    const expected = Array.from({ length: 100 }, (_, index) => [index * size ** 2]);
    for (const result of results) expect(result).toEqual(expected);
  });

  test('a hundred calls in flight keep their order', async () => {
    const results = await job.run(({ communicator }) =>
      Promise.all(Array.from({ length: 100 }, (_, call) => communicator.allreduce(call))),
    );
    const sums = Array.from({ length: 100 }, (_, call) => call * size);
    for (const result of results) expect(result).toEqual(sums);
  });
};
