// What NODE_DEBUG=collectives says of each step of a join. A placement and a PeerInfo hold secrets
// and the names of sockets, so every line picks its fields one by one.
import { formatAddress } from './address.js';
import { describeEndpoint } from './endpoint.js';
import type { PeerInfo } from './peer-info.js';
import type { Placement } from './placement.js';
import type { Locality } from '../api/communicator.js';
import type { CollectiveError } from '../common/errors.js';
import { debugLog } from '../common/log.js';
import type { Backend, Settings } from '../common/options.js';
import { REGISTRY } from '../vendors/registry.js';
import type { BackendSetup } from '../vendors/types.js';

export class JoinLog {
  readonly #start = performance.now();

  constructor(private readonly place: Placement) {}

  started({ timeout, joinTimeout, check, reproducible }: Settings): void {
    const { launcher, mpi, size, endpoint } = this.place;
    this.#say(`starts to join a job of ${size}; launcher: ${launcher}${mpi ? ` (${mpi})` : ''}`);
    this.#say(
      `has timeout ${timeout}, joinTimeout ${joinTimeout}, check ${check}, reproducible ${reproducible}`,
    );
    if (endpoint === 'alone') return;
    const where = endpoint === 'mpi' ? 'an address that MPI shares' : describeEndpoint(endpoint);
    this.#say(`waits for the rendezvous at ${where}`);
  }

  met(peers: readonly PeerInfo[], hosts: readonly number[]): void {
    const count = new Set(hosts).size;
    const { tcpHost, tcpPort, version } = peers[this.place.rank]!;
    this.#say(
      `has met all ranks of job ${peers[0]!.job}, on ${count} host${count === 1 ? '' : 's'}, with version ${version}`,
    );
    if (tcpHost) this.#say(`listens for links at ${formatAddress(tcpHost, Number(tcpPort))}`);
  }

  /** `requested` is what became of `asked` once this host's cards were known. */
  chose(backend: Backend, asked: string, requested: string, oneHost: boolean): void {
    const layout = oneHost
      ? 'all ranks share a host'
      : `the job has several hosts and ${this.place.mpi ? 'an' : 'no'} MPI launcher`;
    const automatic =
      requested === 'auto' ? `there are no cards, and ${layout}` : 'this host has its cards';
    this.#say(`uses ${backend}, because ${asked === 'auto' ? automatic : 'it was asked for'}`);
  }

  prepared(backend: Backend, setup: BackendSetup, { localRank, localSize }: Locality): void {
    const { libraries, index, name, busId } = setup;
    if (libraries.length > 0) this.#say(`has found the libraries ${libraries.join(', ')}`);
    const { vendor, simulatesCards } = REGISTRY[backend];
    if (!vendor && !simulatesCards) return;
    const card = [`card ${index}`, name, busId].filter(Boolean).join(', ');
    this.#say(`takes ${card}, as local rank ${localRank} of ${localSize}`);
  }

  joined(): void {
    this.#say(`has joined, after ${Math.round(performance.now() - this.#start)} ms`);
  }

  failed({ code, message }: CollectiveError): void {
    this.#say(`has failed to join, with ${code}: ${message}`);
  }

  #say(text: string): void {
    debugLog(`rank ${this.place.rank} ${text}`);
  }
}
