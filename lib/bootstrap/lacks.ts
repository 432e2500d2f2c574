// Starting a job on several hosts is slow, so its first error lists all that it lacks.
import { CollectiveError } from '../common/errors.js';
import type { Backend } from '../common/options.js';
import { autoVendor, autoWithoutCards, REGISTRY } from '../vendors/registry.js';
import type { Launch } from '../vendors/types.js';

/** Runs every check, and returns the errors of those that throw. */
export function lacksOf(...checks: (() => unknown)[]): CollectiveError[] {
  return checks.flatMap((check) => {
    try {
      check();
      return [];
    } catch (thrown) {
      if (thrown instanceof CollectiveError) return [thrown];
      throw thrown;
    }
  });
}

/** Makes one error of several. It has the code of the first. */
export function together(first: CollectiveError, ...others: CollectiveError[]): CollectiveError {
  if (others.length === 0) return first;
  const items = others.map(({ message }) => `- ${message.replaceAll('\n', '\n  ')}`);
  const heading = `To run on several hosts, put ${others.length > 1 ? 'these' : 'this'} right too:`;
  return new CollectiveError(first.code, [first.message, heading, ...items].join('\n'));
}

/**
 * Says why the backend could not serve several hosts. This only adds to other errors: alone, it is
 * left to the rendezvous, which knows where the ranks really are and tells all of them.
 */
export function backendLacks(asked: Backend | 'auto', launch: Launch): CollectiveError[] {
  return lacksOf(() => {
    const job = { ...launch, oneHost: false };
    const entry = REGISTRY[asked === 'auto' ? (autoVendor() ?? autoWithoutCards(job)) : asked];
    entry.requireSuitable?.(job);
    entry.requireBuiltIn?.();
  });
}
