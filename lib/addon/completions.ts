// Delivers the completions of the addon's background work to the JavaScript code that waits for
// them, either through a promise or by blocking the thread.
import { writeSync } from 'node:fs';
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
const whenIdle = new Set<() => void>();

setCompletionListener(deliver);

function deliver(): void {
  const completions = addon().takeCompletions();
  for (const warning of addon().takeWarnings() ?? []) process.emitWarning(warning, WARNING);
  for (const completion of completions) {
    settle(completion);
  }
  // V8 links each table that a Map has outgrown to its successor. Once one table is in the old
  // generation, that chain keeps the promises of all later calls alive through minor collections.
  // Replacing the Map breaks the chain, and is done only when the copy is cheap.
  if (waiting.size <= completions.length) waiting = new Map(waiting);
}

/** Ends the wait for a completion, if there still is one. */
export function settle(completion: Completion): void {
  const id = typeof completion === 'number' ? completion : completion.id;
  waiting.get(id)?.(completion);
  waiting.delete(id);
}

/**
 * Waits for a completion, and keeps the process alive meanwhile. The promise never rejects: pass
 * its value to `resultOf`.
 */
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

/** Like `completionOf`, but lets the process exit before the work has finished. */
export function unrefCompletionOf(id: CompletionId): Promise<Completion> {
  return new Promise((resolve) => waiting.set(id, resolve));
}

/**
 * Waits for work that only this thread's JavaScript can bring to an end. Once the event loop has
 * nothing else to do, `giveUp` is called, which must end it.
 */
export async function completionUnlessIdle(
  id: CompletionId,
  giveUp: () => void,
): Promise<Completion> {
  let onIdle!: () => void;
  const completion = await new Promise<Completion>((resolve) => {
    waiting.set(id, resolve);
    onIdle = () => {
      giveUp();
      resolve(completionOf(id));
    };
    if (whenIdle.size === 0) process.on('beforeExit', onBeforeExit);
    whenIdle.add(onIdle);
  });
  whenIdle.delete(onIdle);
  if (whenIdle.size === 0) process.off('beforeExit', onBeforeExit);
  return completion;
}

function onBeforeExit(): void {
  for (const onIdle of whenIdle) onIdle();
}

/**
 * Blocks this thread until the work has finished. The addon waits in short slices, so that warnings
 * can be printed in between.
 */
export function completionOfSync(id: CompletionId): Completion {
  for (;;) {
    const completion = addon().waitFor(id);
    for (const warning of addon().takeWarnings() ?? []) warnAtOnce(warning);
    if (completion !== undefined) return completion;
  }
}

/**
 * Returns the work's result, or throws its error. Call it after the `await`, so that the error has
 * the caller's stack.
 */
export function resultOf(completion: Completion): unknown {
  if (typeof completion === 'number') return undefined;
  if (completion.failure) throw errorOf(completion.failure);
  return completion.result;
}

/**
 * Writes straight to stderr. `process.emitWarning` needs the event loop, which a Sync call is
 * blocking.
 */
function warnAtOnce(warning: string): void {
  try {
    writeSync(2, `(node:${process.pid}) ${WARNING}: ${warning}\n`);
  } catch {
    // A closed or full stderr is no reason to fail the call.
  }
}
