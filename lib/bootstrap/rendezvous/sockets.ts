import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, isIP, type Socket } from 'node:net';
import { addon } from '../../addon/index.js';
import { messageOf } from '../../common/errors.js';
import { Link } from './connection.js';
import type { Venue } from '../endpoint.js';

const SUN_PATH_BYTES = 108;
/** Connections that may wait without having proved the secret, beyond one for each member. */
const SPARE_CONNECTIONS = 128;
/** The kernel's own retries grow to a minute apart, too slow for a host that comes up late. */
const CONNECT_TIMEOUT_MS = 10_000;

/** Node 20 pads an abstract name with zeros and Node 22 does not, so give both a full one. */
export function abstractPath(name: string): string {
  const digest = createHash('sha256').update(`${process.geteuid?.()} ${name}`).digest('hex');
  const path = `\0collectives-${digest.slice(0, 32)}`;
  // Bun refuses a full one, so its ranks meet only each other.
  return process.versions.bun ? path : path.padEnd(SUN_PATH_BYTES, '\0');
}

/** Abstract sockets have no permissions, so each end asks the kernel who the other is. */
function isOwnUser(socket: Socket): boolean {
  const fd = (socket as { _handle?: { fd: number } })._handle?.fd;
  return fd !== undefined && addon().peerOf(fd)?.uid === process.geteuid?.();
}

/** `localhost` may resolve to either family, and both ends must pick the same. */
function pinned(host: string): string {
  return host.toLowerCase() === 'localhost' ? '127.0.0.1' : host;
}

/** Rank 0's listening socket, which hands on only the connections that prove the secret. */
export class Door<In extends { type: string }, Out> {
  readonly #server = createServer((socket) => void this.#screen(socket));
  readonly #unproved = new Set<Link<In, Out>>();
  /** How many callers spoke our protocol with another secret. */
  refusals = 0;

  constructor(
    private readonly venue: Venue,
    private readonly members: number,
    private readonly admit: (link: Link<In, Out>) => void,
  ) {
    // A failed accept costs that caller a retry, and must not end the process.
    this.#server.on('error', () => undefined);
  }

  /** Starts listening, and resolves to the TCP port if there is one. */
  async open(): Promise<number | undefined> {
    const { venue } = this;
    if ('name' in venue) {
      await this.#listen({ path: abstractPath(venue.name) });
      return undefined;
    }
    // A name is no guide to the address: Debian resolves a host's own to 127.0.1.1.
    const [host = '', ...others] = venue.hosts.map(pinned);
    try {
      await this.#listen({ port: venue.port, host: isIP(host) && !others[0] ? host : undefined });
    } catch (error) {
      // Behind address translation, the address that the others dial is not one of ours.
      if ((error as NodeJS.ErrnoException).code !== 'EADDRNOTAVAIL') throw error;
      await this.#listen({ port: venue.port });
    }
    return (this.#server.address() as AddressInfo).port;
  }

  close(): void {
    this.#server.close();
    for (const link of this.#unproved) link.destroy();
    this.#unproved.clear();
  }

  async #listen(address: { path: string } | { port: number; host?: string }): Promise<void> {
    // Without `exclusive`, a cluster worker would share a socket that its primary owns.
    this.#server.listen({ ...address, exclusive: true, backlog: 4096 });
    await once(this.#server, 'listening');
  }

  async #screen(socket: Socket): Promise<void> {
    const link = new Link<In, Out>(socket);
    if ('name' in this.venue && !isOwnUser(socket)) return link.destroy();

    // The longest waiter makes room: a member needs one round trip, and calls again if dropped.
    this.#unproved.add(link);
    for (const oldest of this.#unproved) {
      if (this.#unproved.size <= this.members + SPARE_CONNECTIONS) break;
      this.#unproved.delete(oldest);
      oldest.destroy();
    }
    const outcome = await link.challenge(this.venue.secret);
    if (outcome === 'refused') this.refusals++;
    if (this.#unproved.delete(link) && outcome === 'proved') this.admit(link);
    else link.close();
  }
}

/** Calls rank 0 at every address of a venue, again and again, until one proves the secret. */
export class Dialler<In extends { type: string }, Out> {
  readonly #sockets = new Set<Socket>();
  readonly #timers = new Set<NodeJS.Timeout>();
  readonly #started = Date.now();
  #stopped = false;
  /** What last stood in the way. */
  obstacle = 'no answer';

  constructor(private readonly venue: Venue) {}

  /** Resolves to the link, or to `undefined` if stopped or turned away at every address. */
  async dial(): Promise<Link<In, Out> | undefined> {
    const { venue } = this;
    const addresses =
      'name' in venue
        ? [{ path: abstractPath(venue.name) }]
        : venue.hosts.map((host) => ({ host: pinned(host), port: venue.port }));
    return new Promise((resolve, reject) => {
      const attempts = addresses.map(async (address) => {
        const link = await this.#persist(address);
        if (link) resolve(link);
      });
      Promise.all(attempts).then(() => resolve(undefined), reject);
    });
  }

  stop(): void {
    this.#stopped = true;
    for (const socket of this.#sockets) socket.destroy();
    for (const timer of this.#timers) clearTimeout(timer);
  }

  async #persist(
    address: { path: string } | { host: string; port: number },
  ): Promise<Link<In, Out> | undefined> {
    while (!this.#stopped) {
      const socket = connect({ ...address, timeout: CONNECT_TIMEOUT_MS });
      this.#sockets.add(socket);
      const outcome = await this.#attempt(socket);
      this.#sockets.delete(socket);
      if (outcome instanceof Link && !this.#stopped) {
        this.stop();
        return outcome;
      }
      socket.destroy();
      if (outcome === 'turned away' || this.#stopped) break;
      await this.#pause();
    }
    return undefined;
  }

  async #attempt(socket: Socket): Promise<Link<In, Out> | 'turned away' | 'retry'> {
    const link = new Link<In, Out>(socket);
    socket.on('error', (error: NodeJS.ErrnoException) => {
      this.obstacle = error.code ?? messageOf(error);
    });
    socket.once('timeout', () => socket.destroy(new Error('no answer')));
    await new Promise((resolve) => socket.once('connect', resolve).once('close', resolve));
    if (socket.destroyed) return 'retry';
    socket.setTimeout(0);

    if ('name' in this.venue) {
      if (!isOwnUser(socket)) {
        this.obstacle = 'another user holds the socket';
        return 'turned away';
      }
    } else if (
      socket.localPort === socket.remotePort &&
      socket.localAddress === socket.remoteAddress
    ) {
      // TCP can connect a socket to itself, which would keep rank 0 from its own port.
      socket.resetAndDestroy();
      return 'retry';
    }

    this.obstacle = 'it accepts connections but does not answer';
    const outcome = await link.respond(this.venue.secret);
    if (outcome === 'proved') return link;
    if (outcome === 'foreign') this.obstacle = 'another program answers there';
    if (outcome !== 'refused') return 'retry';
    this.obstacle =
      'what listens there has another secret. Either it belongs to another job, or ' +
      'COLLECTIVES_TOKEN (or the id) is not the same everywhere';
    return 'turned away';
  }

  /** Ranks that start together meet within milliseconds, and a long wait costs next to nothing. */
  async #pause(): Promise<void> {
    const delay = Math.min(2 + (Date.now() - this.#started) / 20, 200);
    await new Promise<void>((resolve) => {
      const timer = setTimeout(() => {
        this.#timers.delete(timer);
        resolve();
      }, delay);
      this.#timers.add(timer);
    });
  }
}
