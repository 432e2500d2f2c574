import type { Backend } from '../common/options.js';
import type { CardInfo } from '../vendors/cards.js';

/** Whether a backend can run on this host. */
export interface BackendInfo {
  /** As the option `backend` takes it. */
  name: Backend;
  /** Whether all that it needs was found. */
  available: boolean;
  /** Why it is not available, and what to do. */
  reason?: string;
  /** The host's cards for this backend, by ascending index. */
  devices: CardInfo[];
}

/** Describes every backend. Acquires no card, and does not start MPI. */
export async function backends(): Promise<BackendInfo[]> {
  // Most programs never ask, so they do not load this.
  const { inspectBackends } = await import('./inspect.js');
  return (await inspectBackends()).map(({ name, available, reason, devices }) =>
    available ? { name, available, devices } : { name, available, reason, devices },
  );
}
