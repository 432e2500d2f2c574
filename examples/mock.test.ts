// Testing your own distributed code: the mock world runs all the ranks in the test's process.
//
//   npx vitest run examples/mock.test.ts
import { allreduce } from 'node-collectives';
import { createMockWorld, type MockWorld } from 'node-collectives/mock';
import { afterEach, beforeEach, expect, test } from 'vitest';

/** The code under test: the mean of samples that are spread unevenly over the ranks. */
async function globalMean(samples: number[]): Promise<number> {
  const sum = samples.reduce((total, sample) => total + sample, 0);
  const totals = await allreduce({ sum, count: samples.length });
  return totals.sum / totals.count;
}

const SAMPLES = [[1, 2, 3], [], [10]];

let world: MockWorld;
beforeEach(async () => {
  world = await createMockWorld(SAMPLES.length);
});
afterEach(() => world.close());

test('every rank gets the mean of all the samples', async () => {
  expect(await world.run(({ rank }) => globalMean(SAMPLES[rank]!))).toEqual([4, 4, 4]);
});

test('it costs one collective', async () => {
  await world.run(({ rank }) => globalMean(SAMPLES[rank]!));
  expect(world.calls.filter(({ rank }) => rank === 0)).toEqual([
    { rank: 0, operation: 'allreduce', op: 'sum', dtype: 'float64', count: 2 },
  ]);
});

test('a lost rank is an error that names it, and never a mean of the rest', async () => {
  world.kill(2);
  await expect(world.run(({ rank }) => globalMean(SAMPLES[rank]!))).rejects.toMatchObject({
    code: 'ERR_PEER_LOST',
    ranks: [2],
  });
});
