// Timers that the addon keeps. Node's own will not do for two reasons: a program's tests may have
// replaced them with fake ones, and they count the time for which a job was suspended.
import { completionOf, settle } from './completions.js';
import { addon, type CompletionId, type TimerHandle } from './index.js';

/** Calls `action` after a delay, and keeps the process alive until then. */
export class Timer {
  readonly #id: CompletionId;
  readonly #handle: TimerHandle;
  #cancelled = false;

  constructor(milliseconds: number, action: () => void) {
    ({ id: this.#id, handle: this.#handle } = addon().startTimer(milliseconds));
    void completionOf(this.#id).then(() => {
      if (!this.#cancelled) action();
    });
  }

  cancel(): void {
    this.#cancelled = true;
    addon().stopTimer(this.#handle);
    settle(this.#id);
  }
}

export function sleep(milliseconds: number): Promise<void> {
  return new Promise((resolve) => new Timer(milliseconds, resolve));
}

/** Resolves as `work` does, or to `undefined` when the time is up. `work` must not reject. */
export function waitAtMost<Value>(
  milliseconds: number,
  work: Promise<Value>,
): Promise<Value | undefined> {
  return new Promise((resolve) => {
    const timer = new Timer(milliseconds, () => resolve(undefined));
    void work.then(resolve).finally(() => timer.cancel());
  });
}
