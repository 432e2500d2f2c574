// The endpoint of a rendezvous, and the ids from createId(), which encode one as a string.
import { randomBytes } from 'node:crypto';
import { formatAddress, isLoopback, parseAddress } from './address.js';
import { MAX_PORT } from './variables.js';
import { CollectiveError, integerIn, invalidArgument, optionsWith } from '../common/errors.js';

/**
 * Where a job's rendezvous takes place, and the secret that its ranks must prove. With `name`, it
 * is an abstract Unix socket that accepts only this user. Otherwise rank 0 listens on a TCP port,
 * and the other ranks try each of `hosts`.
 */
export type Endpoint = {
  secret: string;
  /**
   * Rank 0 has a loopback address, but other hosts may have been given its real one. If ranks are
   * still missing after a moment, it listens on this port of all its interfaces.
   */
  publicPort?: number;
} & ({ name: string } | { hosts: string[]; port: number });

/** The endpoint of a job that is known to have several hosts. */
export function tcpEndpoint(hosts: string[], port: number, secret: string): Endpoint {
  return { hosts, port, secret, ...(hosts.every(isLoopback) && { publicPort: port }) };
}

const MAX_HOSTS_SHOWN = 4;

export function describeEndpoint(endpoint: Endpoint): string {
  if ('name' in endpoint) return "this job's socket on this host";
  const { hosts, port } = endpoint;
  const shown = hosts.slice(0, MAX_HOSTS_SHOWN).map((host) => formatAddress(host, port));
  const rest = hosts.length - shown.length;
  return [...shown, ...(rest > 0 ? [`${rest} more`] : [])].join(' or ');
}

/**
 * An id is "collectives-" and the secret, followed by ":PORT:HOST" for a group of several hosts.
 */
const ID = /^collectives-([\da-f]{48})(?::(\d{1,5}):(\S+))?$/;

/**
 * Makes an opaque id for one new group, which the caller hands to its ranks for `connect`. It
 * contains a secret, and holds no resource. With no argument the group is local to this host.
 * Otherwise its rank 0 listens at that address.
 */
export function createId(address?: { host: string; port: number }): string {
  const id = `collectives-${randomBytes(24).toString('hex')}`;
  if (address === undefined) return id;
  const { host, port } = optionsWith(address, ['host', 'port']);
  const parsed = typeof host === 'string' ? parseAddress(host) : undefined;
  if (!parsed || parsed.port) {
    throw invalidArgument('host', 'a host name or an IP address, with no port', host);
  }
  return `${id}:${integerIn('port', port, 1, MAX_PORT)}:${parsed.host}`;
}

export function endpointOf(id: unknown): Endpoint {
  const [, secret, port, host] = (typeof id === 'string' && ID.exec(id.trim())) || [];
  if (secret === undefined || Number(port) > MAX_PORT) {
    // The error does not quote the id, because even a damaged one may hold most of a secret.
    throw new CollectiveError('ERR_INVALID_ARGUMENT', 'id must be a whole string from createId()');
  }
  return host === undefined
    ? { name: secret, secret }
    : { hosts: [host], port: Number(port), secret };
}
