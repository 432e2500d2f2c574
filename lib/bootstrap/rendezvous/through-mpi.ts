// Under an MPI launcher, hosts know no address of each other's. Rank 0 sends one through MPI.
import { randomBytes } from 'node:crypto';
import { networkInterfaces } from 'node:os';
import type { Endpoint } from '../endpoint.js';
import type { Placement } from '../placement.js';
import { Variables } from '../variables.js';
import { rendezvous, type Rendezvous } from './index.js';
import type { RendezvousOptions } from './protocol.js';
import { findMpi } from '../../vendors/mpi/library.js';
import { completionOf, resultOf } from '../../addon/completions.js';
import { addon } from '../../addon/index.js';

const MAX_ADDRESSES = 32;

export async function rendezvousThroughMpi<Info>(
  place: Placement,
  options: Omit<RendezvousOptions<Info>, 'endpoint'>,
): Promise<Rendezvous<Info>> {
  const { rank, size, timeout } = options;
  const { path } = await findMpi(place.mpi);
  const share = async (text: string) =>
    resultOf(
      await completionOf(addon().shareThroughMpi(path, text, rank, size, timeout)),
    ) as string;
  if (rank > 0)
    return rendezvous({ ...options, endpoint: JSON.parse(await share('')) as Endpoint });

  const endpoint = {
    hosts: ownAddresses(),
    port: new Variables(process.env).port('COLLECTIVES_PORT') ?? 0,
    secret: randomBytes(24).toString('hex'),
  };
  let onListening!: (port: number) => void;
  const listening = new Promise<number>((resolve) => (onListening = resolve));
  const joined = rendezvous({ ...options, endpoint, onListening });
  const shared = listening.then((port) => share(JSON.stringify({ ...endpoint, port })));
  // The meeting knows which ranks are missing, so its timeout says more than MPI's.
  const mpiFailure = shared.catch((error: { code?: string }) => {
    if (error.code !== 'ERR_TIMEOUT') throw error as Error;
  });
  return (await Promise.all([joined, mpiFailure]))[0];
}

/** A host's name often resolves to loopback, so the others get its addresses. */
function ownAddresses(): string[] {
  const addresses = Object.values(networkInterfaces())
    .flatMap((entries = []) => entries)
    .filter((entry) => !entry.internal && !entry.scopeid)
    .sort((a, b) => a.family.localeCompare(b.family))
    .map(({ address }) => address);
  return addresses.length > 0 ? addresses.slice(0, MAX_ADDRESSES) : ['127.0.0.1'];
}
