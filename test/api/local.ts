// Groups whose ranks all live in the test's own thread, and so can make only async calls.
import { connect, createId, type Communicator, type Options } from 'node-collectives';
import { expect, onTestFinished } from 'vitest';

export async function connectAll(size: number, options?: Options): Promise<Communicator[]> {
  const id = createId();
  const ranks = await Promise.all(
    Array.from({ length: size }, (_, rank) =>
      connect({ id, rank, size, backend: 'cpu', deviceIndex: rank, ...options }),
    ),
  );
  onTestFinished(async () => {
    // Closing waits for pending calls, which a failed test may have left.
    for (const rank of ranks) rank.abort('the test is over');
    await Promise.all(ranks.map((rank) => rank.close()));
  });
  return ranks;
}

export const connectOne = async (options?: Options) => (await connectAll(1, options))[0]!;

export const connectPair = async (options?: Options) =>
  (await connectAll(2, options)) as [Communicator, Communicator];

/** Matches an error with this code, whose message has this in it. */
export function failure(code: string, message: RegExp | string = '') {
  const matcher =
    typeof message === 'string' ? expect.stringContaining(message) : expect.stringMatching(message);
  return expect.objectContaining({ name: 'CollectiveError', code, message: matcher });
}

export const invalid = (message: RegExp | string) => failure('ERR_INVALID_ARGUMENT', message);

/** Whether the promise is still unsettled a little later. */
export function isPending(promise: Promise<unknown>): Promise<boolean> {
  const settled = () => false;
  const later = new Promise<boolean>((resolve) => setTimeout(resolve, 50, true));
  return Promise.race([promise.then(settled, settled), later]);
}
