import { RendezvousClient } from './client.js';
import type { Rendezvous, RendezvousOptions } from './protocol.js';
import { RendezvousServer } from './server.js';

export type { Rendezvous } from './protocol.js';
export type { Endpoint } from '../endpoint.js';

/**
 * Brings the ranks of a job together, in a star on rank 0, and gives each the hellos of all.
 * Rank 0 stops listening before it sends the roster, so the same ranks can meet there again.
 */
export function rendezvous<Info>(options: RendezvousOptions<Info>): Promise<Rendezvous<Info>> {
  return (options.rank === 0 ? new RendezvousServer(options) : new RendezvousClient(options)).run();
}
