// The endpoint of a rendezvous, and the ids from createId(), which encode one as a string.
import { randomBytes } from 'node:crypto';
import { MAX_PORT } from './variables.js';
import { CollectiveError, integerIn, invalidArgument, optionsWith } from '../common/errors.js';

/**
 * Where a job's rendezvous takes place, and the secret that its ranks must prove. With `name`, it
 * is an abstract Unix socket that accepts only this user. Otherwise rank 0 listens on a TCP port,
 * and the other ranks try each of `hosts`.
 */
export type Endpoint = { secret: string } & ({ name: string } | { hosts: string[]; port: number });

/**
 * Tells whether `host` is literally a loopback address or `localhost`. Other names are not
 * resolved, because a real host's name often resolves to loopback on that host itself.
 */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|::1)$/i.test(host);
}

export function describeEndpoint(endpoint: Endpoint): string {
  if ('name' in endpoint) return "this job's socket on this host";
  return endpoint.hosts
    .map((host) => `${host.includes(':') ? `[${host}]` : host}:${endpoint.port}`)
    .join(' or ');
}

/**
 * An id is "collectives-" and the secret, followed by ":PORT:HOST" for a group of several hosts.
 */
const ID = /^collectives-([\da-f]{48})(?::(\d{1,5}):(\S+))?$/;
const HOST = /^[\w.:%-]{1,253}$/;

/**
 * Makes an opaque id for one new group, which the caller hands to its ranks for `connect`. It
 * contains a secret, and holds no resource. With no argument the group is local to this host.
 * Otherwise its rank 0 listens at that address.
 */
export function createId(address?: { host: string; port: number }): string {
  const id = `collectives-${randomBytes(24).toString('hex')}`;
  if (address === undefined) return id;
  const { host, port } = optionsWith(address, ['host', 'port']);
  const bare = typeof host === 'string' ? host.replace(/^\[(.*)\]$/, '$1') : '';
  if (!HOST.test(bare) || bare.split(':').length === 2) {
    throw invalidArgument('host', 'a host name or an IP address, with no port', host);
  }
  return `${id}:${integerIn('port', port, 1, MAX_PORT)}:${bare}`;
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
