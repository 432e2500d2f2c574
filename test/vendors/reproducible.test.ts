import type { Op } from 'node-collectives';
import { beforeAll, expect, test } from 'vitest';
import { DTYPES, isFloat, opsOf, type Elements } from '../conformance/reference.js';
import { operands } from '../conformance/values.js';
import { compare } from '../conformance/verify.js';
import { Job, type JobOptions } from '../support/job.js';
import { onStandIn, VENDORS } from './stand-in.js';

const SIZE = 3;

const CASES = DTYPES.filter(isFloat).flatMap((dtype, seed) =>
  opsOf(dtype).map((op) => ({
    dtype,
    op,
    inputs: operands(dtype, { length: 1001, size: SIZE, seed, edgeCases: true }),
  })),
);

/** The results on one backend, indexed by rank and then by case. */
async function resultsOn(options: JobOptions): Promise<Elements[][]> {
  const job = await new Job(SIZE).start(options);
  const results = job.run(async ({ communicator, rank }, cases) => {
    const results = [];
    for (const { dtype, op, inputs } of cases) {
      const options = { op, dtype: dtype.endsWith('float16') ? dtype : undefined } as { op: Op };
      results.push(await communicator.allreduce(inputs[rank]!, options));
    }
    return results;
  }, CASES);
  return results.finally(() => job.kill());
}

let onCpu: Elements[];
beforeAll(async () => {
  [onCpu = []] = await resultsOn({ options: { backend: 'cpu' } });
});

function expectSameBits(byRank: Elements[][]) {
  for (const results of byRank) {
    for (const [index, { dtype, op }] of CASES.entries()) {
      compare(`${dtype} ${op}`, results[index]!, {
        dtype,
        values: onCpu[index]!,
        anyNanPayload: true,
      });
    }
  }
}

test.for(VENDORS)('%s gives the bits of cpu with reproducible, and only then', async (vendor) => {
  expectSameBits(await resultsOn(onStandIn(vendor, {}, { reproducible: true })));
  const native = await resultsOn(onStandIn(vendor));
  expect(() => expectSameBits(native)).toThrow('should be');
});

test('so does mock', async () => {
  expectSameBits(await resultsOn({ options: { backend: 'mock', reproducible: true } }));
});
