import fc from 'fast-check';
import { test } from 'vitest';
import { anyCase, forAll } from './arbitraries.js';
import { verifyCases, type Case } from './model.js';
import { BITWISE_OPS, DTYPES, isFloat } from './reference.js';
import type { Part } from './suite.js';

export const bitwise: Part = ({ subject, runs }) => {
  test.each(BITWISE_OPS)('%s of every integer dtype', (op) => {
    const calls = DTYPES.filter((dtype) => !isFloat(dtype)).flatMap((dtype, index) => [
      // This is longer than a SIMD vector of bytes, and leaves a remainder.
      anyCase(subject, { collective: 'allreduce', dtype, op, count: 131 }),
      index % 2
        ? anyCase(subject, { collective: 'reduceScatter', dtype, op })
        : anyCase(subject, { collective: 'reduce', dtype, op, root: index % subject.size }),
    ]);
    return forAll(fc.tuple(...calls), { runs }, (cases: Case[]) => verifyCases(subject, ...cases));
  });
};
