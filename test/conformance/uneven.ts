// The calls whose pieces differ in length, and the forms that leave a rank's own piece in place.
import fc from 'fast-check';
import { test } from 'vitest';
import { anyCase, anyCount, forAll, forEachRank, uniformForms } from './arbitraries.js';
import { verifyCases, type Case } from './model.js';
import { BITWISE_OPS, DTYPES, isFloat, opsOf } from './reference.js';
import type { Part } from './suite.js';

export const WITH_COUNTS = ['allgather', 'gather', 'scatter', 'reduceScatter'] as const;

export const uneven: Part = ({ subject, runs }) => {
  const { size } = subject;
  const everyone = [...Array(size).keys()];
  const eachRank = <T>(one: fc.Arbitrary<T>) => fc.array(one, { minLength: size, maxLength: size });
  const anyCounts = eachRank(anyCount(subject));
  const only = (holder: number, count: number) =>
    everyone.map((rank) => (rank === holder ? count : 0));
  /** Nothing at all, one rank with everything, one with nothing, and pieces that are equal. */
  const extremes = [
    only(0, 0),
    only(0, 259),
    only(size - 1, 1),
    everyone.map((rank) => (rank === size >> 1 ? 0 : 67 + rank)),
    everyone.map(() => 5),
  ];

  const verifyAll = (calls: fc.Arbitrary<Case>[]) =>
    forAll(fc.tuple(...calls), { runs }, (cases: Case[]) => verifyCases(subject, ...cases));
  const merged = (call: fc.Arbitrary<Case>, more: fc.Arbitrary<Partial<Case>>) =>
    fc.tuple(call, more).map(([one, fields]) => ({ ...one, ...fields }));
  const placed = (call: Case, inPlace: boolean[]): Case => ({
    ...call,
    forms: call.forms.map((form, rank) => ({ ...form, inPlace: inPlace[rank] })),
  });
  const rootOf = (collective: string, index: number) =>
    collective === 'gather' || collective === 'scatter' ? index % size : undefined;

  test.each(WITH_COUNTS)('%s with counts, for every dtype', (collective) =>
    verifyAll(
      DTYPES.map((dtype, index) => {
        const ops = isFloat(dtype) ? opsOf(dtype).toReversed() : [...opsOf(dtype), ...BITWISE_OPS];
        const op = collective === 'reduceScatter' ? ops[(index % 8) % ops.length] : undefined;
        const call = anyCase(subject, { collective, dtype, op, root: rootOf(collective, index) });
        return merged(call, fc.record({ counts: anyCounts }));
      }),
    ),
  );

  test.each(WITH_COUNTS)('%s with counts of zero, in place or not', (collective) =>
    verifyAll(
      [...extremes, ...extremes].map((counts, index) =>
        fc
          .tuple(
            anyCase(subject, { collective, counts, root: rootOf(collective, index) }),
            forEachRank(subject, fc.boolean()),
          )
          .map(([call, inPlace]) => placed(call, inPlace)),
      ),
    ),
  );

  test.each(WITH_COUNTS)('%s in place on every rank, in each kind of memory', (collective) => {
    const calls = uniformForms(subject).flatMap((forms, seed) =>
      [undefined, everyone.map((rank) => 1100 - 37 * rank)].map((counts): Case => {
        const root = rootOf(collective, seed);
        return { collective, dtype: 'float32', count: 1100, counts, root, seed, forms };
      }),
    );
    const all = everyone.map(() => true);
    return verifyCases(subject, ...calls.map((call) => placed(call, all)));
  });

  test('alltoallv moves the bits of every dtype', () =>
    verifyAll(
      DTYPES.map((dtype) =>
        merged(
          anyCase(subject, { collective: 'alltoallv', dtype }),
          fc.record({ sent: eachRank(anyCounts) }),
        ),
      ),
    ));

  test('alltoallv with counts of zero', () => {
    const patterns = [
      ...extremes.map((counts) => everyone.map(() => counts)),
      // One rank sends everything, each keeps all it has, and each sends only to the next.
      everyone.map((rank) => everyone.map(() => (rank === size - 1 ? 67 : 0))),
      everyone.map((rank) => only(rank, 131)),
      everyone.map((rank) => only((rank + 1) % size, 3 + 128 * rank)),
    ];
    return verifyAll(patterns.map((sent) => anyCase(subject, { collective: 'alltoallv', sent })));
  });
};
