// The choices that fast-check makes for the suite.
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect } from 'vitest';
import type { Case, CallForm } from './model.js';
import { DTYPES } from './reference.js';
import type { Location, Subject } from './verify.js';

export const anyDtype = fc.constantFrom(...DTYPES);
export const anySeed = fc.noShrink(fc.integer());

/**
 * Element counts near zero, the number of ranks and a SIMD vector's width, and up to a few chunks
 * of the reduced size that tests set.
 */
export function anyCount({ size }: Subject): fc.Arbitrary<number> {
  return fc.oneof(fc.nat(size + 1), fc.nat(70), fc.nat(70), fc.nat(300));
}

export function anyLocation({ memories }: Subject): fc.Arbitrary<Location> {
  return fc.record({
    memory: fc.constantFrom(...memories),
    // A whole array, a misaligned one, or one that starts pages into its memory.
    margin: fc.oneof(fc.constant(0), fc.nat(17), fc.constantFrom(1, 3, 4096, 9001)),
  });
}

export function forEachRank<T>({ size }: Subject, one: fc.Arbitrary<T>): fc.Arbitrary<T[]> {
  // Fast paths need all ranks to choose alike, which would rarely happen by chance.
  const alike = one.map((choice) => Array<T>(size).fill(choice));
  return fc.oneof(alike, fc.array(one, { minLength: size, maxLength: size }));
}

export function anyForms(subject: Subject): fc.Arbitrary<CallForm[]> {
  const location = anyLocation(subject);
  const other = fc.oneof(
    fc.constant('absent' as const),
    location,
    fc.constantFrom('absent', 'data'),
  );
  return forEachRank(subject, fc.record({ sync: fc.boolean(), data: location, other }));
}

/** A case that has the given fields, and any values for the rest. */
export function anyCase(
  subject: Subject,
  given: Pick<Case, 'collective'> & Partial<Case>,
): fc.Arbitrary<Case> {
  return fc
    .record({
      dtype: anyDtype,
      count: anyCount(subject),
      seed: anySeed,
      forms: anyForms(subject),
    })
    .map((chosen) => ({ ...chosen, ...given }));
}

/** Each way to make a call that all ranks choose alike, as the fast paths need. */
export function uniformForms({ size, memories }: Subject): CallForm[][] {
  return memories
    .filter((memory) => memory !== 'shared')
    .flatMap((memory): CallForm[] => [
      { sync: false, data: { memory, margin: 0 }, other: 'absent' },
      { sync: true, data: { memory, margin: 4099 }, other: { memory, margin: 1 } },
    ])
    .map((form) => Array<CallForm>(size).fill(form));
}

/** Checks a property. The test's name and `label` seed it, so each job gets different cases. */
export async function forAll<T>(
  arbitrary: fc.Arbitrary<T>,
  { runs, label = '' }: { runs: number; label?: string },
  check: (value: T) => Promise<void>,
): Promise<void> {
  const name = `${expect.getState().currentTestName} ${label}`;
  const seed = createHash('sha256').update(name).digest().readInt32LE();
  await fc.assert(fc.asyncProperty(arbitrary, check), {
    seed,
    numRuns: runs,
    unbiased: true,
    includeErrorInReport: true,
  });
}
