// The rendezvous of a job of several hosts under an MPI launcher. Such a launcher does not tell the
// ranks where rank 0 is, so rank 0 listens first and sends them its endpoint through MPI.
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
  // A timeout in MPI is ignored. The rendezvous will time out too, and can name the missing ranks.
  const mpiFailure = shared.catch((error: { code?: string }) => {
    if (error.code !== 'ERR_TIMEOUT') throw error as Error;
  });
  return (await Promise.all([joined, mpiFailure]))[0];
}

/**
 * Lists this host's IP addresses. Its name is not used, because that often resolves to loopback.
 */
function ownAddresses(): string[] {
  const addresses = Object.values(networkInterfaces())
    .flatMap((entries = []) => entries)
    .filter((entry) => !entry.internal && !entry.scopeid)
    .sort((a, b) => a.family.localeCompare(b.family))
    .map(({ address }) => address);
  return addresses.length > 0 ? addresses.slice(0, MAX_ADDRESSES) : ['127.0.0.1'];
}
