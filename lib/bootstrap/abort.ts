// Ends an attempt to join when the program's signal fires.
import { whenAborted } from '../common/abort-signal.js';
import { CollectiveError, messageOf } from '../common/errors.js';

export function abortedWhileJoining(rank: number, cause: unknown): CollectiveError {
  const message = `Joining was aborted by rank ${rank}: ${messageOf(cause)}`;
  return new CollectiveError('ERR_ABORTED', message, { ranks: [rank], cause });
}

/** Waits for `work`, which goes on by itself if the signal fires first. */
export function unlessAborted<Value>(
  work: Promise<Value>,
  signal: AbortSignal | undefined,
  rank: number,
): Promise<Value> {
  return new Promise((resolve, reject) => {
    const stop = whenAborted(signal, (reason) => reject(abortedWhileJoining(rank, reason)));
    work.then(resolve, reject).finally(stop);
  });
}
