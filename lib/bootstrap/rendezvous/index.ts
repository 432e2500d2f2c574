// The rendezvous, at which the ranks of a job find each other before they have any direct links.
//
// Rank 0 listens (server.ts) and every other rank connects to it (client.ts). Both ends of each
// connection prove that they know the job's secret (connection.ts), and then exchange the messages
// of protocol.ts. join.ts calls this for the ranks of a communicator, and `collectives run` for the
// launchers of a job's hosts. It runs on the caller's event loop, with Node's own sockets.
import { RendezvousClient } from './client.js';
import type { Rendezvous, RendezvousOptions } from './protocol.js';
import { RendezvousServer } from './server.js';

export type { Rendezvous } from './protocol.js';
export type { Endpoint } from '../endpoint.js';

/**
 * Waits until every rank has arrived, and gives each the info of all. Rank 0 stops listening before
 * it sends that list, so the same ranks can at once hold another rendezvous at the same endpoint.
 */
export function rendezvous<Info>(options: RendezvousOptions<Info>): Promise<Rendezvous<Info>> {
  return (options.rank === 0 ? new RendezvousServer(options) : new RendezvousClient(options)).run();
}
