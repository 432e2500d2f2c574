// What ranks learn through MPI because their launcher does not tell them: where rank 0 is and, under
// some launchers, how many ranks there are. Rank 0 listens first, and then sends its endpoint.
import { randomBytes } from 'node:crypto';
import type { Endpoint } from '../endpoint.js';
import { ownAddresses } from '../network.js';
import type { Placement } from '../placement.js';
import { Variables } from '../variables.js';
import type { WaitNotice } from '../wait-notice.js';
import { rendezvous, type Rendezvous } from './index.js';
import type { RendezvousOptions } from './protocol.js';
import { findMpiToStart } from '../../vendors/mpi/library.js';
import { completionOf, resultOf } from '../../addon/completions.js';
import { addon, type CompletionId } from '../../addon/index.js';

const MAX_ADDRESSES = 32;

export async function sizeThroughMpi(
  place: Placement,
  timeout: number,
  notice: WaitNotice,
): Promise<number> {
  const { path } = await findMpiToStart(place);
  return Number(await answerOf(addon().mpiWorldSize(path, timeout), place, notice));
}

export async function rendezvousThroughMpi<Info>(
  place: Placement,
  options: Omit<RendezvousOptions<Info>, 'endpoint'> & { notice: WaitNotice },
): Promise<Rendezvous<Info>> {
  const { rank, size, timeout, notice } = options;
  const { path } = await findMpiToStart(place);
  const share = (text: string) =>
    answerOf(addon().shareThroughMpi(path, timeout, text, rank, size), place, notice);
  if (rank > 0)
    return rendezvous({ ...options, endpoint: JSON.parse(await share('')) as Endpoint });

  const endpoint = newEndpoint(place);
  let onListening!: (bound: Endpoint) => void;
  const listening = new Promise<Endpoint>((resolve) => (onListening = resolve));
  const joined = rendezvous({ ...options, endpoint, onListening });
  const shared = listening.then((bound) => share(JSON.stringify(bound)));
  // A timeout in MPI is ignored. The rendezvous will time out too, and can name the missing ranks.
  const mpiFailure = shared.catch((error: { code?: string }) => {
    if (error.code !== 'ERR_TIMEOUT') throw error as Error;
  });
  return (await Promise.all([joined, mpiFailure]))[0];
}

function newEndpoint({ size, localSize }: Placement): Endpoint {
  const secret = randomBytes(24).toString('hex');
  if (localSize === size) return { name: secret, secret };
  const hosts = ownAddresses().slice(0, MAX_ADDRESSES);
  const port = new Variables(process.env).port('COLLECTIVES_PORT') ?? 0;
  return { hosts: hosts.length > 0 ? hosts : ['127.0.0.1'], port, secret };
}

async function answerOf(id: CompletionId, { rank }: Placement, notice: WaitNotice) {
  const earlier = notice.describe;
  notice.describe = () =>
    `rank ${rank} waits in MPI for every rank to call init(), and MPI cannot say which have not`;
  const completion = await completionOf(id);
  notice.describe = earlier;
  return resultOf(completion) as string;
}
