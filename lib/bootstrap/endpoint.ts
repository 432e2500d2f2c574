import { randomBytes } from 'node:crypto';
import { MAX_PORT } from './variables.js';
import { CollectiveError, integerIn, invalidArgument, optionsWith } from '../common/errors.js';

/**
 * Where the members of a job meet: an abstract Unix socket for this user only, or TCP, where
 * rank 0 listens and the others try each of `hosts`.
 */
export type Endpoint = { secret: string } & ({ name: string } | { hosts: string[]; port: number });

/** Whether `host` is loopback as written. A name that merely resolves to it means a real host. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|::1)$/i.test(host);
}

export function describeEndpoint(endpoint: Endpoint): string {
  if ('name' in endpoint) return "this job's socket on this host";
  return endpoint.hosts
    .map((host) => `${host.includes(':') ? `[${host}]` : host}:${endpoint.port}`)
    .join(' or ');
}

/** "collectives-", the secret, and for a group of several hosts ":PORT:HOST". */
const ID = /^collectives-([\da-f]{48})(?::(\d{1,5}):(\S+))?$/;
const HOST = /^[\w.:%-]{1,253}$/;

/**
 * An opaque id for one new group, which the caller hands to its ranks for `connect`. It contains a
 * secret, and holds no resource. With no argument the group is local to this host; otherwise its
 * rank 0 listens at that address.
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
    // It may be most of a secret, so it is not quoted.
    throw new CollectiveError('ERR_INVALID_ARGUMENT', 'id must be a whole string from createId()');
  }
  return host === undefined
    ? { name: secret, secret }
    : { hosts: [host], port: Number(port), secret };
}
