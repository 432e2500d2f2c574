// The cases with which Paddle tests its own BKCL collectives, widened from sum to all four ops.
import { beforeAll, describe, expect, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { useJob } from '../support/job.js';
import { VENDORS, type Probe } from './stand-in.js';

const COMBINE = {
  sum: (a: number, b: number) => a + b,
  prod: (a: number, b: number) => a * b,
  max: Math.max,
  min: Math.min,
};
const OPS = Object.keys(COMBINE) as (keyof typeof COMBINE)[];

/** A 10 x 1000 matrix for each of two ranks, spread evenly over [low, high). */
const matrices = (low: number, high: number) =>
  [Math.SQRT2, Math.PI].map((step) =>
    Float32Array.from({ length: 10 * 1000 }, (_, i) => low + (high - low) * ((i * step) % 1)),
  );

/** NumPy's allclose, against a float64 reference. */
function expectClose(
  actual: Float32Array | undefined,
  [first, second]: Float32Array[],
  op: keyof typeof COMBINE,
  atol: number,
) {
  const far = [...first!.keys()].filter((index) => {
    const wanted = COMBINE[op](first![index]!, second![index]!);
    return !(Math.abs(actual![index]! - wanted) <= atol + 1e-5 * Math.abs(wanted));
  });
  expect(far).toEqual([]);
}

describe.for(VENDORS)('%s', (vendor) => {
  const job = useJob(2, () => ({ env: simEnvironment(vendor), join: false }));
  beforeAll(() =>
    job.run(async (context) => {
      context.communicator = await context.api.init({ deviceIndex: context.rank });
    }),
  );

  test('the ranks use cards 0 and 1', async () => {
    const cards = await job.run(({ communicator, require }) => [
      communicator.device?.index,
      ...(require('../sim/probe.cjs') as Probe).report().cards,
    ]);
    expect(cards).toEqual([
      [0, 0],
      [1, 1],
    ]);
  });

  test.for(OPS)('allreduce with %s', async (op) => {
    for (const inputs of [matrices(0, 1), matrices(-10, 10)]) {
      const results = await job.run(
        ({ communicator, rank }, { inputs, op }) => communicator.allreduce(inputs[rank]!, { op }),
        { inputs, op },
      );
      for (const result of results) expectClose(result, inputs, op, 1e-5);
    }
  });

  test.for(OPS)('reduce with %s', async (op) => {
    const inputs = matrices(0, 1);
    const [root, other] = await job.run(
      ({ communicator, rank }, { inputs, op }) => communicator.reduce(inputs[rank]!, { op }),
      { inputs, op },
    );
    expectClose(root, inputs, op, 1e-8);
    expect(other).toBeUndefined();
  });

  test("the documentation's example", async () => {
    const [root] = await job.runEach(
      ({ communicator }, row) => communicator.reduce(Float32Array.of(...row, ...row)),
      [
        [4, 5, 6],
        [1, 2, 3],
      ],
    );
    expect(root).toEqual(Float32Array.of(5, 7, 9, 5, 7, 9));
  });

  test('broadcast from rank 1, and allgather in rank order', async () => {
    const inputs = matrices(-10, 10);
    const results = await job.runEach(
      async ({ communicator }, input) => ({
        gathered: await communicator.allgather(input),
        broadcast: await communicator.broadcast(input, { root: 1 }),
      }),
      inputs,
    );
    const gathered = Float32Array.of(...inputs[0]!, ...inputs[1]!);
    expect(results).toEqual(inputs.map(() => ({ gathered, broadcast: inputs[1] })));
  });
});
