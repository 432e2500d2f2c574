import { expect, test } from 'vitest';
import type { Part } from './suite.js';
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

  test('a hundred calls in flight keep their order', async () => {
    const results = await job.run(({ communicator }) =>
      Promise.all(Array.from({ length: 100 }, (_, call) => communicator.allreduce(call))),
    );
    const sums = Array.from({ length: 100 }, (_, call) => call * size);
    for (const result of results) expect(result).toEqual(sums);
  });
};
