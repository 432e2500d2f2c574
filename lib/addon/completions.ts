// Hands the outcomes of background work to whoever waits for them.
import { writeSync } from 'node:fs';
import { setImmediate } from 'node:timers';
import {
  addon,
  errorOf,
  setCompletionListener,
  type CompletionId,
  type Completion,
} from './index.js';

const WARNING = 'CollectiveWarning';

let waiting = new Map<CompletionId, (completion: Completion) => void>();
let awaitedCount = 0;

// Node repeats a thread-safe function for as long as more calls arrive, without turning the loop.
setCompletionListener(() => setImmediate(deliver));

function deliver(): void {
  const completions = addon().takeOutcomes();
  // The addon notifies again only after a look that finds nothing, which spares it a system call
  // for each outcome while calls keep settling.
  if (completions.length > 0) setImmediate(deliver);
  for (const warning of addon().takeWarnings() ?? []) process.emitWarning(warning, WARNING);
  for (const completion of completions) {
    const id = typeof completion === 'number' ? completion : completion.id;
    waiting.get(id)?.(completion);
    waiting.delete(id);
  }
  // V8 links a Map's outgrown tables to their successors. Once one is in the old generation, that
  // chain keeps every later call's promises alive through the young collections.
  if (waiting.size <= completions.length) waiting = new Map(waiting);
}

/** Keeps the process alive until it resolves. It never rejects. */
export function completionOf(id: CompletionId, onSettled?: () => void): Promise<Completion> {
  if (awaitedCount++ === 0) addon().holdEventLoop(true);
  return new Promise((resolve) =>
    waiting.set(id, (completion) => {
      if (--awaitedCount === 0) addon().holdEventLoop(false);
      onSettled?.();
      resolve(completion);
    }),
  );
}

/** For work that the process may end without. */
export function unrefCompletionOf(id: CompletionId): Promise<Completion> {
  return new Promise((resolve) => waiting.set(id, resolve));
}

export function completionOfSync(id: CompletionId): Completion {
  for (;;) {
    const completion = addon().waitFor(id);
    for (const warning of addon().takeWarnings() ?? []) warnAtOnce(warning);
    if (completion !== undefined) return completion;
  }
}

/** Throws if the work failed. Call it after the `await`, so that the error has the caller's stack. */
export function resultOf(completion: Completion): unknown {
  if (typeof completion === 'number') return undefined;
  if (completion.failure) throw errorOf(completion.failure);
  return completion.result;
}

/** A process warning would wait for the event loop, which a Sync call is blocking. */
function warnAtOnce(warning: string): void {
  try {
    writeSync(2, `(node:${process.pid}) ${WARNING}: ${warning}\n`);
  } catch {
    // A closed or full stderr is no reason to fail the call.
  }
}
