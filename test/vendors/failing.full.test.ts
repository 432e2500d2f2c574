// Every call that each step of the tour makes fails in turn.
import { expect, test } from 'vitest';
import { expectCleanFailure, takeTour } from './failing.js';

test.for([
  ['bkcl', 'p800'],
  ['hccl', '1.21'],
] as const)('%s %s', { timeout: 600_000 }, async ([vendor, variant]) => {
  const { first } = await takeTour(vendor, variant);
  expect(first.failure).toBeUndefined();
  for (const [step, calls] of Object.entries(first.callsByStep)) {
    for (const call of calls) await expectCleanFailure(vendor, { step, call }, variant);
  }
  // Joining makes most of its calls several times, with more to undo each time.
  for (const call of first.callsByStep.init!) {
    for (let after = 1; after < 4; after++) {
      if (!(await expectCleanFailure(vendor, { step: 'init', call, after }, variant))) break;
    }
  }
});
