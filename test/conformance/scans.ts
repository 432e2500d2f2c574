import fc from 'fast-check';
import type { DType } from 'node-collectives';
import { test } from 'vitest';
import { anyCase, forAll } from './arbitraries.js';
import { verifyCases, type Case } from './model.js';
import { BITWISE_OPS, DTYPES, isFloat, opsOf } from './reference.js';
import type { Part } from './suite.js';

export function scanOpsOf(dtype: DType) {
  return isFloat(dtype)
    ? opsOf(dtype).filter((op) => op !== 'avg')
    : [...opsOf(dtype), ...BITWISE_OPS];
}

export const scans: Part = ({ subject, runs }) => {
  const verifyAll = (calls: fc.Arbitrary<Case>[]) =>
    forAll(fc.tuple(...calls), { runs }, (cases: Case[]) => verifyCases(subject, ...cases));

  test("an exclusive scan of every dtype and op, which gives rank 0 the op's identity", () =>
    verifyAll(
      DTYPES.flatMap((dtype) =>
        scanOpsOf(dtype).map((op) =>
          anyCase(subject, { collective: 'scan', dtype, op, exclusive: true, count: 19 }),
        ),
      ),
    ));

  test('an inclusive scan of every dtype, with each op in turn', () =>
    verifyAll(
      DTYPES.flatMap((dtype, index) => {
        const ops = scanOpsOf(dtype);
        const op = ops[index % ops.length];
        return [
          anyCase(subject, { collective: 'scan', dtype, count: 131 }),
          anyCase(subject, { collective: 'scan', dtype, op, exclusive: false }),
        ];
      }),
    ));

  test('a scan takes lengths 0, 1, one below the size, and odd byte counts', () =>
    verifyAll(
      [0, 1, subject.size - 1, 3, 259].flatMap((count) =>
        [false, true].map((exclusive) =>
          anyCase(subject, { collective: 'scan', dtype: 'uint8', count, exclusive }),
        ),
      ),
    ));
};
