import fc from 'fast-check';
import { expect, test } from 'vitest';
import { anyCase, forAll } from './arbitraries.js';
import { verifyCases, type Case } from './model.js';
import { DTYPES } from './reference.js';
import type { Part } from './suite.js';

const COPYING_COLLECTIVES = ['broadcast', 'allgather', 'gather', 'scatter', 'alltoall'] as const;
const ROOTED: readonly string[] = ['broadcast', 'gather', 'scatter'];

export const movement: Part = ({ subject, job, runs }) => {
  const { size } = subject;

  test.each(COPYING_COLLECTIVES)('%s moves the bits of every dtype', async (collective) => {
    // Each dtype gets the next root. With twelve dtypes, that covers every root and the default one
    // in a job of up to eleven ranks.
    const roots = [...Array(size).keys(), undefined];
    const calls = DTYPES.map((dtype, index) => {
      const root = ROOTED.includes(collective) ? roots[index % roots.length] : undefined;
      return anyCase(subject, { collective, dtype, root });
    });
    await forAll(fc.tuple(...calls), { runs }, (cases: Case[]) => verifyCases(subject, ...cases));
  });

  test.each([...COPYING_COLLECTIVES, 'allreduce', 'reduce', 'reduceScatter'] as const)(
    '%s takes lengths 0, 1, one below the size, and odd byte counts',
    async (collective) => {
      const calls = [0, 1, size - 1, 3, 67, 259].map((count) =>
        anyCase(subject, { collective, dtype: 'uint8', count }),
      );
      const empty = anyCase(subject, { collective, dtype: 'float32', count: 0 });
      await forAll(fc.tuple(...calls, empty), { runs }, (cases: Case[]) =>
        verifyCases(subject, ...cases),
      );
    },
  );

  test.each(['barrier', 'barrierSync'] as const)('%s waits for the last rank', async (method) => {
    const times = await job.run(async ({ communicator, rank, size, sleep }, method) => {
      if (rank === size - 1) await sleep(30);
      const arrived = process.hrtime.bigint();
      const result = await communicator[method]();
      return { arrived, result, left: process.hrtime.bigint() };
    }, method);
    for (const { result, left } of times) {
      expect(result).toBeUndefined();
      expect(left).toBeGreaterThanOrEqual(times.at(-1)!.arrived);
    }
  });
};
