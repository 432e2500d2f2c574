// Hands the outcomes of background work to whoever waits for them.
import { writeSync } from 'node:fs';
import { setImmediate } from 'node:timers';
import { addon, errorOf, whenOutcomesWait, type Id, type Outcome } from './index.js';

const WARNING = 'CollectiveWarning';

let waiting = new Map<Id, (outcome: Outcome) => void>();
let holders = 0;

// Node repeats a thread-safe function for as long as more calls arrive, without turning the loop.
whenOutcomesWait(() => setImmediate(deliver));

function deliver(): void {
  const outcomes = addon().takeOutcomes();
  // The addon notifies again only after a look that finds nothing, which spares it a system call
  // for each outcome while calls keep settling.
  if (outcomes.length > 0) setImmediate(deliver);
  for (const warning of addon().takeWarnings() ?? []) process.emitWarning(warning, WARNING);
  for (const outcome of outcomes) {
    const id = typeof outcome === 'number' ? outcome : outcome.id;
    waiting.get(id)?.(outcome);
    waiting.delete(id);
  }
  // V8 links a Map's outgrown tables to their successors. Once one is in the old generation, that
  // chain keeps every later call's promises alive through the young collections.
  if (waiting.size <= outcomes.length) waiting = new Map(waiting);
}

/** Keeps the process alive until it resolves. It never rejects. */
export function outcomeOf(id: Id, onSettled?: () => void): Promise<Outcome> {
  if (holders++ === 0) addon().holdEventLoop(true);
  return new Promise((resolve) =>
    waiting.set(id, (outcome) => {
      if (--holders === 0) addon().holdEventLoop(false);
      onSettled?.();
      resolve(outcome);
    }),
  );
}

/** For work that the process may end without. */
export function inBackground(id: Id): Promise<Outcome> {
  return new Promise((resolve) => waiting.set(id, resolve));
}

export function blockFor(id: Id): Outcome {
  for (;;) {
    const outcome = addon().waitFor(id);
    for (const warning of addon().takeWarnings() ?? []) warnAtOnce(warning);
    if (outcome !== undefined) return outcome;
  }
}

/** Throws if the work failed. Call it after the `await`, so that the error has the caller's stack. */
export function resultOf(outcome: Outcome): unknown {
  if (typeof outcome === 'number') return undefined;
  if (outcome.failure) throw errorOf(outcome.failure);
  return outcome.result;
}

/** A process warning would wait for the event loop, which a Sync call is blocking. */
function warnAtOnce(warning: string): void {
  try {
    writeSync(2, `(node:${process.pid}) ${WARNING}: ${warning}\n`);
  } catch {
    // A closed or full stderr is no reason to fail the call.
  }
}
