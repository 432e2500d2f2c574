// Every call that the tour makes fails in turn, each time that it is made.
import { expect, test } from 'vitest';
import { expectCleanFailure, takeTour } from './failing.js';

/** These come with nearly every other call, or as often as the timing has it. */
const REPEATED = /^(xpu_current_device|synEventQuery|hcclCommGetAsyncError)$/;
const MOST_REPEATS = 8;
/** The jobs mostly wait. */
const JOBS_AT_ONCE = 3;

test.for([
  ['bkcl', 'p800'],
  ['bkcl', 'k200'],
  ['hccl', '1.21'],
] as const)('%s %s', { timeout: 1_200_000 }, async ([vendor, variant]) => {
  const { first } = await takeTour(vendor, variant);
  expect(first.failure).toBeUndefined();
  const strikes = Object.entries(first.callsByStep).flatMap(([step, calls]) =>
    Object.entries(calls).flatMap(([call, times]) => {
      const length = REPEATED.test(call) ? Math.min(times, MOST_REPEATS) : times;
      return Array.from({ length }, (_, after) => ({ step, call, after }));
    }),
  );

  const remaining = strikes.values();
  const struck = new Set<string>();
  const work = async () => {
    for (const strike of remaining) {
      if (await expectCleanFailure(vendor, strike, variant)) struck.add(strike.call);
    }
  };
  await Promise.all(Array.from({ length: JOBS_AT_ONCE }, work));
  expect(struck).toEqual(new Set(strikes.map(({ call }) => call)));
});
