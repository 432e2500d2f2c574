// Makes the authenticated connections of a rendezvous. Rank 0 has a Listener, and every other rank
// has a Connector.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, isIP, type Socket } from 'node:net';
import type { Endpoint } from '../endpoint.js';
import { Connection, descriptorOf } from './connection.js';
import { addon } from '../../addon/index.js';
import { Timer } from '../../addon/timers.js';
import { messageOf } from '../../common/errors.js';

const SUN_PATH_BYTES = 108;
/** How many unauthenticated connections may be open at once, beyond one for each rank. */
const SPARE_CONNECTIONS = 128;
/**
 * A connection attempt is started afresh after this long. The kernel's own retries grow to a minute
 * apart, which is too slow to notice a host that comes up late.
 */
const CONNECT_TIMEOUT_MS = 10_000;

/**
 * Returns the abstract socket address for an endpoint's name. Node 20 pads such an address with
 * zeros and Node 22 does not, so it is padded here to let ranks on both versions connect.
 */
export function abstractPath(name: string): string {
  const digest = createHash('sha256').update(`${process.geteuid?.()} ${name}`).digest('hex');
  const path = `\0collectives-${digest.slice(0, 32)}`;
  // Bun refuses an address of full length, so ranks on Bun can connect only to each other.
  return process.versions.bun ? path : path.padEnd(SUN_PATH_BYTES, '\0');
}

/** Abstract sockets have no permissions, so each end asks the kernel who the other is. */
function isOwnUser(socket: Socket): boolean {
  const fd = descriptorOf(socket);
  return fd !== undefined && addon().peerCredentials(fd)?.uid === process.geteuid?.();
}

/** `localhost` may resolve to either family, and both ends must pick the same. */
function resolveLocalhost(host: string): string {
  return host.toLowerCase() === 'localhost' ? '127.0.0.1' : host;
}

/** Rank 0's listening socket, which hands on only the connections that prove the secret. */
export class Listener<In extends { type: string }, Out> {
  readonly #server = createServer((socket) => void this.#authenticate(socket));
  readonly #unauthenticated = new Set<Connection<In, Out>>();
  /** How many clients used our protocol with another secret. The timeout's message reports it. */
  wrongSecretCount = 0;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly size: number,
    private readonly onAuthenticated: (connection: Connection<In, Out>) => void,
  ) {
    // A failed accept must not end the process. The client will simply try again.
    this.#server.on('error', () => undefined);
  }

  /** Starts listening, and resolves to the TCP port if there is one. */
  async open(): Promise<number | undefined> {
    const { endpoint } = this;
    if ('name' in endpoint) {
      await this.#listen({ path: abstractPath(endpoint.name) });
      return undefined;
    }
    // Only a single literal IP address is bound. Otherwise this listens on all interfaces, because
    // a name may resolve differently here: Debian resolves a host's own name to 127.0.1.1.
    const [host = '', ...others] = endpoint.hosts.map(resolveLocalhost);
    try {
      await this.#listen({
        port: endpoint.port,
        host: isIP(host) && !others[0] ? host : undefined,
      });
    } catch (error) {
      // Behind address translation, the address that the others dial is not one of ours.
      if ((error as NodeJS.ErrnoException).code !== 'EADDRNOTAVAIL') throw error;
      await this.#listen({ port: endpoint.port });
    }
    return (this.#server.address() as AddressInfo).port;
  }

  close(): void {
    this.#server.close();
    for (const connection of this.#unauthenticated) connection.destroy();
    this.#unauthenticated.clear();
  }

  async #listen(address: { path: string } | { port: number; host?: string }): Promise<void> {
    // Without `exclusive`, a cluster worker would share a socket that its primary owns.
    this.#server.listen({ ...address, exclusive: true, backlog: 4096 });
    await once(this.#server, 'listening');
  }

  async #authenticate(socket: Socket): Promise<void> {
    const connection = new Connection<In, Out>(socket);
    if ('name' in this.endpoint && !isOwnUser(socket)) return connection.destroy();

    // When too many connections are unauthenticated, the oldest is dropped. A real rank needs only
    // one round trip, so it is rarely the oldest, and it connects again if it is dropped.
    this.#unauthenticated.add(connection);
    for (const oldest of this.#unauthenticated) {
      if (this.#unauthenticated.size <= this.size + SPARE_CONNECTIONS) break;
      this.#unauthenticated.delete(oldest);
      oldest.destroy();
    }
    const result = await connection.challenge(this.endpoint.secret);
    if (result === 'wrong secret') this.wrongSecretCount++;
    if (this.#unauthenticated.delete(connection) && result === 'authenticated')
      this.onAuthenticated(connection);
    else connection.close();
  }
}

/** Keeps trying every address of an endpoint, until a listener at one of them proves the secret. */
export class Connector<In extends { type: string }, Out> {
  readonly #sockets = new Set<Socket>();
  readonly #timers = new Set<Timer>();
  #delay = 2;
  #stopped = false;
  /** Why the latest attempt failed, for error messages. */
  lastProblem = 'no answer';

  constructor(private readonly endpoint: Endpoint) {}

  /** Resolves to the connection, or to `undefined` if stopped, or rejected at every address. */
  async connect(): Promise<Connection<In, Out> | undefined> {
    const { endpoint } = this;
    const addresses =
      'name' in endpoint
        ? [{ path: abstractPath(endpoint.name) }]
        : endpoint.hosts.map((host) => ({ host: resolveLocalhost(host), port: endpoint.port }));
    return new Promise((resolve, reject) => {
      const attempts = addresses.map(async (address) => {
        const connection = await this.#connectWithRetries(address);
        if (connection) resolve(connection);
      });
      Promise.all(attempts).then(() => resolve(undefined), reject);
    });
  }

  stop(): void {
    this.#stopped = true;
    for (const socket of this.#sockets) socket.destroy();
    for (const timer of this.#timers) timer.cancel();
  }

  async #connectWithRetries(
    address: { path: string } | { host: string; port: number },
  ): Promise<Connection<In, Out> | undefined> {
    while (!this.#stopped) {
      const socket = connect({ ...address, timeout: CONNECT_TIMEOUT_MS });
      this.#sockets.add(socket);
      const result = await this.#attempt(socket);
      this.#sockets.delete(socket);
      if (result instanceof Connection && !this.#stopped) {
        this.stop();
        return result;
      }
      socket.destroy();
      if (result === 'rejected' || this.#stopped) break;
      await this.#backOff();
    }
    return undefined;
  }

  async #attempt(socket: Socket): Promise<Connection<In, Out> | 'rejected' | 'retry'> {
    const connection = new Connection<In, Out>(socket);
    socket.on('error', (error: NodeJS.ErrnoException) => {
      // A failed write says only that the other end has closed. The handshake finds out why.
      if (error.syscall !== 'write') this.lastProblem = error.code ?? messageOf(error);
    });
    socket.once('timeout', () => socket.destroy(new Error('no answer')));
    await new Promise((resolve) => socket.once('connect', resolve).once('close', resolve));
    if (socket.destroyed) return 'retry';
    socket.setTimeout(0);

    if ('name' in this.endpoint) {
      if (!isOwnUser(socket)) {
        this.lastProblem = 'another user holds the socket';
        return 'rejected';
      }
    } else if (
      socket.localPort === socket.remotePort &&
      socket.localAddress === socket.remoteAddress
    ) {
      // TCP can connect a socket to itself, which would keep rank 0 from its own port.
      socket.resetAndDestroy();
      return 'retry';
    }

    this.lastProblem = 'it accepts connections but does not answer';
    const result = await connection.respond(this.endpoint.secret);
    if (result === 'authenticated') return connection;
    if (result === 'wrong protocol') this.lastProblem = 'another program answers there';
    if (result !== 'wrong secret') return 'retry';
    this.lastProblem =
      'what listens there has another secret. Either it belongs to another job, or ' +
      'COLLECTIVES_TOKEN (or the id) is not the same everywhere';
    return 'rejected';
  }

  /**
   * Waits before the next attempt. The delay starts short, so that ranks that start together
   * connect within milliseconds. It then grows, so that a long wait uses almost no CPU.
   */
  async #backOff(): Promise<void> {
    this.#delay = Math.min(this.#delay * 1.05, 200);
    await new Promise<void>((resolve) => {
      const timer = new Timer(this.#delay, () => {
        this.#timers.delete(timer);
        resolve();
      });
      this.#timers.add(timer);
    });
  }
}
