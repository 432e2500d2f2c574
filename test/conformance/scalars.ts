import fc from 'fast-check';
import { test } from 'vitest';
import { anySeed, forAll, forEachRank } from './arbitraries.js';
import { verifyCases, type CallForm, type Case } from './model.js';
import { opsOf } from './reference.js';
import { scanOpsOf } from './scans.js';
import type { Part } from './suite.js';

type Call = Pick<Case, 'collective' | 'op' | 'root' | 'exclusive'>;

export const scalars: Part = ({ subject, runs }) => {
  const { size } = subject;
  const form = fc
    .boolean()
    .map((sync): CallForm => ({ sync, data: { memory: 'scalar', margin: 0 }, other: 'absent' }));

  test.each([
    ['a number', 'float64'],
    ['a bigint', 'int64'],
  ] as const)('every call that takes %s', (_, dtype) => {
    const ops = [...new Set([...opsOf(dtype), ...scanOpsOf(dtype)])];
    const calls: Call[] = [
      { collective: 'allgather' },
      { collective: 'broadcast' },
      { collective: 'broadcast', root: size - 1 },
      ...ops.map((op): Call => ({ collective: 'allreduce', op })),
      ...ops.map((op, index): Call => ({ collective: 'reduce', op, root: index % size })),
      ...scanOpsOf(dtype).flatMap((op) =>
        [false, true].map((exclusive): Call => ({ collective: 'scan', op, exclusive })),
      ),
    ];
    const cases = calls.map((call) =>
      fc
        .record({ seed: anySeed, forms: forEachRank(subject, form) })
        .map((chosen): Case => ({ ...call, ...chosen, dtype, count: 1 })),
    );
    return forAll(fc.tuple(...cases), { runs }, (all: Case[]) => verifyCases(subject, ...all));
  });
};
