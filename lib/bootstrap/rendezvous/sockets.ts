// Makes the authenticated connections of a rendezvous. Rank 0 has a Listener, and every other rank
// has a Connector.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, isIP, type Server, type Socket } from 'node:net';
import { isLoopback } from '../address.js';
import type { Endpoint } from '../endpoint.js';
import { hostTimeout, portRange } from '../network.js';
import { Connection, descriptorOf } from './connection.js';
import { addon } from '../../addon/index.js';
import { Timer } from '../../addon/timers.js';
import { CollectiveError, messageOf } from '../../common/errors.js';

const SUN_PATH_BYTES = 108;
/** How many unauthenticated connections may be open at once, beyond one for each rank. */
const SPARE_CONNECTIONS = 128;
/**
 * A connection attempt is started afresh after this long. The kernel's own retries grow to a minute
 * apart, which is too slow to notice a host that comes up late.
 */
const CONNECT_TIMEOUT_MS = 10_000;
/** Ranks that start together on one host have all arrived by then, so their job opens no port. */
const PUBLIC_AFTER_MS = 2000;

/** Earlier releases cut an abstract address at its first byte, so all such addresses are one. */
export const HAS_ABSTRACT_NAMES = !/^20\.[0-7]\./.test(process.versions.node);

/**
 * Returns the abstract socket address for an endpoint's name. Node 20 pads such an address with
 * zeros and Node 22 does not, so it is padded here to let ranks on both versions connect.
 */
export function abstractPath(name: string): string {
  // From 1.46 on, libuv refuses the empty address that is left, and never answers a connect to it.
  if (!HAS_ABSTRACT_NAMES && Number(process.versions.uv.split('.')[1]) >= 46) {
    const message = `Node ${process.version} cannot use abstract Unix sockets. Upgrade to 20.8 or later`;
    throw new CollectiveError('ERR_UNAVAILABLE', message);
  }
  const digest = createHash('sha256').update(`${process.geteuid?.()} ${name}`).digest('hex');
  const path = `\0collectives-${digest.slice(0, 32)}`;
  // Bun refuses an address of full length, so ranks on Bun can connect only to each other.
  return process.versions.bun ? path : path.padEnd(SUN_PATH_BYTES, '\0');
}

/** Abstract sockets have no permissions, so each end asks the kernel who the other is. */
export function credentialsOf(socket: Socket): { pid: number; uid: number } | undefined {
  const fd = descriptorOf(socket);
  return fd === undefined ? undefined : addon().peerCredentials(fd);
}

function isOwnUser(socket: Socket): boolean {
  return credentialsOf(socket)?.uid === process.geteuid?.();
}

/** Node's own keepalive gives up after ten seconds without an answer, whatever the host timeout. */
function watchHost(socket: Socket, timeout: number): void {
  const fd = descriptorOf(socket);
  if (fd !== undefined) addon().startProbing(fd, timeout);
}

/** `localhost` may resolve to either family, and both ends must pick the same. */
function resolveLocalhost(host: string): string {
  return isLoopback(host) && !isIP(host) ? '127.0.0.1' : host;
}

/** Rank 0's listening sockets, which hand on only the connections that prove the secret. */
export class Listener<In extends { type: string }, Out> {
  readonly #unix = createServer((socket) =>
    isOwnUser(socket) ? void this.#authenticate(socket) : socket.destroy(),
  );
  readonly #tcp = createServer((socket) => {
    watchHost(socket, this.#hostTimeout);
    void this.#authenticate(socket);
  });
  readonly #hostTimeout = hostTimeout();
  readonly #unauthenticated = new Set<Connection<In, Out>>();
  #goPublic?: Timer;
  #isClosed = false;
  /** How many clients used our protocol with another secret. The timeout's message reports it. */
  wrongSecretCount = 0;

  /** `open` replaces a port of 0 in `endpoint` with the one that it picks. */
  constructor(
    public endpoint: Endpoint,
    private readonly size: number,
    private readonly onAuthenticated: (connection: Connection<In, Out>) => void,
  ) {
    // A failed accept must not end the process. The client will simply try again.
    for (const server of [this.#unix, this.#tcp]) server.on('error', () => undefined);
  }

  async open(): Promise<void> {
    const { endpoint } = this;
    const { publicPort } = endpoint;
    if ('name' in endpoint) await listen(this.#unix, { path: abstractPath(endpoint.name) });
    else this.endpoint = { ...endpoint, port: await this.#openPort(endpoint) };
    if (publicPort && !this.#isClosed)
      this.#goPublic = new Timer(PUBLIC_AFTER_MS, () => void this.#listenEverywhere(publicPort));
  }

  close(): void {
    this.#isClosed = true;
    this.#goPublic?.cancel();
    this.#unix.close();
    this.#tcp.close();
    for (const connection of this.#unauthenticated) connection.destroy();
    this.#unauthenticated.clear();
  }

  async #openPort({ hosts, port }: { hosts: string[]; port: number }): Promise<number> {
    // Only a single literal IP address is bound. Otherwise this listens on all interfaces, because
    // a name may resolve differently here: Debian resolves a host's own name to 127.0.1.1.
    const [first = '', ...others] = hosts.map(resolveLocalhost);
    let host = isIP(first) && !others[0] ? first : undefined;
    const { firstPort, lastPort } = port ? { firstPort: port, lastPort: port } : portRange();
    for (let next = firstPort; ;) {
      try {
        await listen(this.#tcp, { port: next, host });
        return (this.#tcp.address() as AddressInfo).port;
      } catch (error) {
        const { code } = error as NodeJS.ErrnoException;
        // Behind address translation, the address that the others dial is not one of ours.
        if (code === 'EADDRNOTAVAIL' && host) host = undefined;
        else if (code !== 'EADDRINUSE' || ++next > lastPort) throw error;
      }
    }
  }

  /** The job may be on this host alone after all, so a port that is in use must not fail it. */
  async #listenEverywhere(port: number): Promise<void> {
    const { endpoint } = this;
    // The system refuses all interfaces while one of them has a listener on that port.
    this.#tcp.close();
    await listen(this.#tcp, { port })
      .catch(async () => 'hosts' in endpoint && (await this.#openPort(endpoint)))
      .catch(() => undefined);
    if (this.#isClosed) this.#tcp.close();
  }

  async #authenticate(socket: Socket): Promise<void> {
    const connection = new Connection<In, Out>(socket);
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

async function listen(server: Server, address: { path: string } | { port: number; host?: string }) {
  // Without `exclusive`, a cluster worker would share a socket that its primary owns.
  server.listen({ ...address, exclusive: true, backlog: 4096 });
  await once(server, 'listening');
}

/** Keeps trying every address of an endpoint, until a listener at one of them proves the secret. */
export class Connector<In extends { type: string }, Out> {
  readonly #sockets = new Set<Socket>();
  readonly #timers = new Set<Timer>();
  readonly #hostTimeout = hostTimeout();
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

    if ('hosts' in this.endpoint) watchHost(socket, this.#hostTimeout);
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
