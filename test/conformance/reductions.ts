import fc from 'fast-check';
import type { DType, Op } from 'node-collectives';
import { expect, test } from 'vitest';
import { anyCase, anySeed, forAll } from './arbitraries.js';
import { reduction, verifyCases, type Case } from './model.js';
import { DTYPES, opsOf, tabulate } from './reference.js';
import type { Part } from './suite.js';
import { compare } from './verify.js';

export const reductions: Part = ({ subject, job, runs }) => {
  test.each(DTYPES)('allreduce, reduceScatter and reduce to every root: %s', async (dtype) => {
    for (const op of opsOf(dtype)) {
      const pair = { dtype, op };
      const calls = fc.tuple(
        anyCase(subject, { collective: 'allreduce', ...pair }),
        // Long enough to hold every style of value, whatever lengths the others draw.
        anyCase(subject, { collective: 'allreduce', ...pair, count: 131 }),
        anyCase(subject, { collective: 'reduceScatter', ...pair }),
        ...job.ranks.map((_, root) => anyCase(subject, { collective: 'reduce', ...pair, root })),
      );
      await forAll(calls, { runs, label: op }, (cases: Case[]) => verifyCases(subject, ...cases));
    }
  });

  test('the op defaults to sum and the root to 0', async () => {
    for (const collective of ['allreduce', 'reduce', 'reduceScatter'] as const) {
      const call = anyCase(subject, { collective, count: 9 });
      await forAll(call, { runs, label: collective }, (one) => verifyCases(subject, one));
    }
  });

  const scalars = (['float64', 'int64'] as const).flatMap((dtype) =>
    opsOf(dtype).map((op): [DType, Op] => [dtype, op]),
  );
  test.each(scalars)('allreduce of a scalar: %s %s', (dtype, op) =>
    forAll(anySeed, { runs }, async (seed) => {
      const { inputs, result } = reduction(subject, { dtype, op, length: 6, seed });
      const results = await job.runEach(
        ({ communicator }, { values, op }) =>
          Promise.all(
            // The values may be bigints. The cast is needed because there is an overload for
            // numbers and one for bigints, but none for their union.
            (values as number[]).map((value, index) =>
              index % 2
                ? communicator.allreduce(value, { op })
                : communicator.allreduceSync(value, { op }),
            ),
          ),
        inputs.map((input) => ({ values: [...input], op })),
      );
      for (const [rank, values] of results.entries()) {
        for (const value of values) expect(typeof value).toBe(typeof inputs[0]![0]);
        const asArray = tabulate(dtype, values.length, (index) => values[index]!);
        compare(`allreduce on rank ${rank}, call`, asArray, result);
      }
    }),
  );
};
