// What ranks tell each other when they meet, and what follows from it.
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { CollectiveError, describeRanks } from '../common/errors.js';
import type { Backend, Settings } from '../common/options.js';
import { packageVersion } from '../common/version.js';
import { autoWithoutCards } from '../vendors/registry.js';

export interface Hello {
  version: string;
  /** `auto` if this rank's host has no cards. */
  backend: Backend | 'auto';
  check: boolean;
  reproducible: boolean;
  host: string;
  localDoor?: string;
  networkDoor?: string;
}

export function introduce(backend: Hello['backend'], { check, reproducible }: Settings): Hello {
  return { version: packageVersion(), backend, check, reproducible, host: hostIdentity() };
}

/** Equal for ranks that can reach each other's Unix sockets, whatever their hosts are called. */
function hostIdentity(): string {
  if (process.env.COLLECTIVES_INTERNAL_HOST) return process.env.COLLECTIVES_INTERNAL_HOST;
  try {
    return (
      readFileSync('/proc/sys/kernel/random/boot_id', 'utf8') + readlinkSync('/proc/self/ns/net')
    );
  } catch {
    return hostname();
  }
}

/** For each rank, the lowest rank of its host. */
export function hostsOf(roster: Hello[]): number[] {
  const firsts = new Map<string, number>();
  return roster.map(({ host }, rank) => firsts.get(host) ?? firsts.set(host, rank).get(host)!);
}

/** Returns the backend, or throws the same error on every rank. */
export function agreeOn(roster: Hello[], oneHost: boolean): Backend {
  const backends = roster.map(({ backend }) =>
    backend === 'auto' ? autoWithoutCards({ oneHost }) : backend,
  );
  requireSame(
    'version of node-collectives',
    roster.map(({ version }) => version),
  );
  requireSame('backend', backends);
  requireSame(
    'check',
    roster.map(({ check }) => check),
  );
  requireSame(
    'reproducible',
    roster.map(({ reproducible }) => reproducible),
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
