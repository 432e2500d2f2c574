// Repeats a call with several in flight, for timing and for checking.
import type { VerifiedRun } from '../verify/verified-run.js';

/** How calls are queued. */
export interface Queuing {
  /** How many calls are made before each wait. */
  inFlight: number;
  /** Whether they are sends and receives, which cannot share an array within one batch. */
  batched?: boolean;
}

/** These bound the arrays that a check allocates beside those that are timed. */
const MAX_CHECKED_CALLS = 16;
const MAX_CHECKED_BYTES = 64 * 2 ** 20;

export async function repeat(run: VerifiedRun, calls: number, queuing: Queuing): Promise<void> {
  const { sync, call } = run;
  const { inFlight } = queuing;
  if (sync) for (let done = 0; done < calls; done++) call();
  else if (inFlight === 1) for (let done = 0; done < calls; done++) await call();
  else {
    const full = Array<VerifiedRun>(inFlight).fill(run);
    for (let left = calls; left > 0; left -= inFlight) {
      await queue(left < inFlight ? full.slice(0, left) : full, queuing);
    }
  }
}

/** How many of the calls in flight get arrays of their own, for arrays of this many bytes. */
export function checkedCalls(bytes: number, { inFlight }: Queuing): number {
  return Math.min(inFlight, MAX_CHECKED_CALLS, Math.ceil(MAX_CHECKED_BYTES / bytes));
}

/**
 * Queues a full run of calls, and counts the wrong elements. Calls that share arrays overwrite each
 * other's results, so the `checked` ones have their own. They are spread from the last call back to
 * the first, and `filler` makes the calls between them.
 */
export async function checkInFlight(
  checked: VerifiedRun[],
  filler: VerifiedRun,
  queuing: Queuing,
): Promise<number> {
  const runs = Array<VerifiedRun>(queuing.inFlight).fill(filler);
  const last = runs.length - 1;
  const stride = last / Math.max(1, checked.length - 1);
  for (const [position, run] of checked.entries()) {
    runs[last - Math.round(position * stride)] = run;
    await run.reset();
  }
  await queue(runs, queuing);
  let wrong = 0;
  for (const run of checked) wrong += await run.countWrong();
  return wrong;
}

async function queue(runs: VerifiedRun[], { batched }: Queuing): Promise<void> {
  const pending: unknown[] = [];
  for (const { call } of runs) {
    pending.push(call());
    // Yielding ends the batch without waiting for it.
    if (batched) await Promise.resolve();
  }
  await Promise.all(pending);
}
