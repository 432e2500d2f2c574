// What ranks tell each other when they meet, and what follows from it.
import { CollectiveError, describeRanks } from '../common/errors.js';
import type { Backend, Settings } from '../common/options.js';
import { hostIdentity, packageVersion } from '../common/system.js';

export interface PeerInfo {
  version: string;
  /** `auto` if this rank's host has no cards. */
  backend: Backend | 'auto';
  check: boolean;
  reproducible: boolean;
  host: string;
  unixName?: string;
  tcpPort?: string;
}

export function ownPeerInfo(
  backend: PeerInfo['backend'],
  { check, reproducible }: Settings,
): PeerInfo {
  return { version: packageVersion(), backend, check, reproducible, host: hostIdentity() };
}

/** For each rank, the lowest rank of its host. */
export function hostsOf(peers: PeerInfo[]): number[] {
  const firsts = new Map<string, number>();
  return peers.map(({ host }, rank) => firsts.get(host) ?? firsts.set(host, rank).get(host)!);
}

/** Returns the backend, or throws the same error on every rank. */
export function agreeOn(peers: PeerInfo[], oneHost: boolean): Backend {
  const backends = peers.map(({ backend }) =>
    backend === 'auto' ? (oneHost ? 'cpu' : 'mpi') : backend,
  );
  requireSame(
    'version of node-collectives',
    peers.map(({ version }) => version),
  );
  requireSame('backend', backends);
  requireSame(
    'check',
    peers.map(({ check }) => check),
  );
  requireSame(
    'reproducible',
    peers.map(({ reproducible }) => reproducible),
  );
  return backends[0]!;
}

function requireSame(what: string, values: (string | boolean)[]): void {
  const parties = [...new Set(values)].map((value) => ({
    value,
    ranks: [...values.keys()].filter((rank) => values[rank] === value),
  }));
  if (parties.length === 1) return;
  const largest = parties.reduce((best, it) => (it.ranks.length > best.ranks.length ? it : best));
  const sides = parties.map(({ value, ranks }) => `${value} on ${describeRanks(ranks)}`);
  throw new CollectiveError(
    'ERR_RENDEZVOUS',
    `The ranks differ in ${what}: ${sides.join('; ')}. It must be the same on all`,
    { ranks: [...values.keys()].filter((rank) => values[rank] !== largest.value) },
  );
}
