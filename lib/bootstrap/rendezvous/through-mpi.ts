// Under an MPI launcher, hosts know no address of each other's. Rank 0 sends one through MPI.
import { randomBytes } from 'node:crypto';
import { networkInterfaces } from 'node:os';
import { addon } from '../../addon/index.js';
import { findMpi } from '../../vendors/mpi/library.js';
import { outcomeOf, resultOf } from '../../addon/completions.js';
import type { MeetOptions } from './protocol.js';
import type { Placement } from '../placement.js';
import { meet, type Gathering } from './index.js';
import { Variables } from '../variables.js';
import type { Venue } from '../endpoint.js';

const MOST_ADDRESSES = 32;

export async function meetThroughMpi<Hello>(
  place: Placement,
  options: Omit<MeetOptions<Hello>, 'venue'>,
): Promise<Gathering<Hello>> {
  const { rank, size, timeout } = options;
  const { path } = await findMpi(place.mpi);
  const share = async (text: string) =>
    resultOf(await outcomeOf(addon().shareThroughMpi(path, text, rank, size, timeout))) as string;
  if (rank > 0) return meet({ ...options, venue: JSON.parse(await share('')) as Venue });

  const venue = {
    hosts: ownAddresses(),
    port: new Variables(process.env).port('COLLECTIVES_PORT') ?? 0,
    secret: randomBytes(24).toString('hex'),
  };
  let onListening!: (port: number) => void;
  const listening = new Promise<number>((resolve) => (onListening = resolve));
  const gathering = meet({ ...options, venue, onListening });
  const shared = listening.then((port) => share(JSON.stringify({ ...venue, port })));
  // The meeting knows which ranks are missing, so its timeout says more than MPI's.
  const mpiFault = shared.catch((error: { code?: string }) => {
    if (error.code !== 'ERR_TIMEOUT') throw error as Error;
  });
  return (await Promise.all([gathering, mpiFault]))[0];
}

/** A host's name often resolves to loopback, so the others get its addresses. */
function ownAddresses(): string[] {
  const addresses = Object.values(networkInterfaces())
    .flatMap((entries = []) => entries)
    .filter((entry) => !entry.internal && !entry.scopeid)
    .sort((a, b) => a.family.localeCompare(b.family))
    .map(({ address }) => address);
  return addresses.length > 0 ? addresses.slice(0, MOST_ADDRESSES) : ['127.0.0.1'];
}
