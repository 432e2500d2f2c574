import { Chair } from './server.js';
import { Guest } from './client.js';
import type { Gathering, MeetOptions } from './protocol.js';

export type { Gathering } from './protocol.js';
export type { Venue } from '../endpoint.js';

/**
 * Brings the ranks of a job together, in a star on rank 0, and gives each the hellos of all.
 * Rank 0 stops listening before it sends the roster, so the same ranks can meet there again.
 */
export function meet<Hello>(options: MeetOptions<Hello>): Promise<Gathering<Hello>> {
  return (options.rank === 0 ? new Chair(options) : new Guest(options)).attend();
}
