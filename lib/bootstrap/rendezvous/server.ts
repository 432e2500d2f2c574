import { randomBytes } from 'node:crypto';
import { isLoopback } from '../address.js';
import { describeEndpoint } from '../endpoint.js';
import { Connection } from './connection.js';
import {
  type ServerMessage,
  fromFailure,
  type ClientMessage,
  RendezvousPeer,
  rendezvousError,
  type PeersMessage,
  toFailure,
} from './protocol.js';
import { Listener } from './sockets.js';
import { type CollectiveError, messageOf } from '../../common/errors.js';

type ClientConnection<Info> = Connection<ClientMessage<Info>, ServerMessage<Info>>;

// After a failure, rank 0 keeps listening for this long, to tell the ranks that have not arrived
// yet. They would otherwise wait for their whole timeout. A lost rank must be reported quickly. A
// wrong size shows up while ranks are still starting, so they are given longer.
const LINGER_AFTER_LOSS_MS = 250;
const LINGER_AFTER_WRONG_SIZE_MS = 3000;

/** Rank 0's side of a rendezvous. It collects every rank's info, and relays failures. */
export class RendezvousServer<Info> extends RendezvousPeer<Info> {
  readonly #listener = new Listener<ClientMessage<Info>, ServerMessage<Info>>(
    this.options.endpoint,
    this.options.size,
    (connection) =>
      void this.#serve(connection).catch((thrown: unknown) => this.fail(this.blameSelf(thrown))),
  );
  /** The connections that have proved the secret but have not yet said which rank they are. */
  readonly #unidentified = new Set<ClientConnection<Info>>();
  readonly #clients = new Map<number, ClientConnection<Info>>();
  /** The ranks that have arrived, each with the IP address of its end of the connection. */
  readonly #arrivals = new Map<number, string | undefined>([[0, undefined]]);
  readonly #peerInfos = new Map<number, Info>();
  #finished = 0;

  protected async start(): Promise<void> {
    await this.#listener.open().catch((error: NodeJS.ErrnoException) => {
      throw this.#cannotListen(error);
    });
    if (this.error) return this.#listener.close();
    this.options.onListening?.(this.#listener.endpoint);
    this.#requestInfoIfAllArrived();
  }

  protected describeWait(): string {
    return this.waitingFor(this.#missing(), this.#listener.endpoint);
  }

  protected onTimeout(timeout: number): void {
    const { size } = this.options;
    const missing = this.#missing();
    const { wrongSecretCount } = this.#listener;
    const advice = wrongSecretCount
      ? `${wrongSecretCount} connection(s) had another secret: COLLECTIVES_TOKEN (or the id) must be the same everywhere`
      : `Check that all ${size} were started and can reach ${this.name(0)} at ${describeEndpoint(this.#listener.endpoint)}, or raise COLLECTIVES_JOIN_TIMEOUT`;
    this.fail(
      rendezvousError(
        `${this.name(...missing)} did not join within ${timeout} ms. ${advice}`,
        missing,
      ),
    );
  }

  protected fail(error: CollectiveError, linger = 0): void {
    if (this.error) return;
    this.error = error;
    Connection.broadcast(this.#clients.values(), toFailure(error));
    for (const connection of this.#clients.values()) connection.close();
    if (linger && this.#arrivals.size < this.options.size) {
      this.setDeadline(linger, () => this.#finishFailing(error));
    } else {
      this.#finishFailing(error);
    }
  }

  protected finish(): void {
    if (++this.#finished < this.options.size) return;
    Connection.broadcast(this.#clients.values(), { type: 'finished' });
    this.onAllFinished?.();
  }

  /** The connections stay open, so that the remaining ranks still hear of each other's failures. */
  protected leave(): void {
    Connection.broadcast(this.#clients.values(), { type: 'leave' });
    for (const connection of this.#clients.values()) connection.unref();
  }

  async #serve(connection: ClientConnection<Info>): Promise<void> {
    this.#unidentified.add(connection);
    const arrival = await connection.receive();
    if (!this.#unidentified.delete(connection) || arrival?.type !== 'arrive')
      return connection.close();
    const { rank } = arrival;
    const refusal = this.#register(arrival);
    if (refusal) {
      connection.send(refusal);
      connection.close();
      if (this.error && this.#arrivals.size >= this.options.size) this.#finishFailing(this.error);
      return;
    }
    this.#clients.set(rank, connection);
    this.#requestInfoIfAllArrived();

    for (;;) {
      const message = await connection.receive();
      if (this.error) return;
      if (!message) return this.fail(this.lost(rank), LINGER_AFTER_LOSS_MS);
      if (message.type === 'leave') return connection.destroy();
      if (message.type === 'failure') return this.fail(fromFailure(message));
      if (message.type === 'finished') this.finish();
      if (this.isComplete) continue;
      if (message.type === 'overdue') this.onTimeout(message.timeout);
      if (message.type === 'missing') connection.send({ type: 'missing', ranks: this.#missing() });
      if (message.type === 'hello') this.#recordInfo(rank, message.hello);
    }
  }

  /** Records an arrival. If the client cannot take part, returns the message that tells it so. */
  #register(arrival: ClientMessage<Info> & { type: 'arrive' }): ServerMessage<Info> | undefined {
    const { rank, size, address } = arrival;
    if (this.#arrivals.has(rank)) {
      if (this.error) return { type: 'later' };
      const message = `${this.name(rank)} is already taken: another process joined under that number. Give each its own`;
      return toFailure(rendezvousError(message, [rank]));
    }
    const fits = Number.isInteger(rank) && rank > 0 && rank < this.options.size;
    if (fits) this.#arrivals.set(rank, address);
    if (!fits || size !== this.options.size) {
      const message =
        `sizes differ: ${this.name(0)} expects a job of ${this.options.size}, but ` +
        `${this.name(rank)} one of ${size}. Start all of them with the same size`;
      this.fail(rendezvousError(message, [rank]), LINGER_AFTER_WRONG_SIZE_MS);
    }
    return this.error && toFailure(this.error);
  }

  #requestInfoIfAllArrived(): void {
    if (this.#arrivals.size < this.options.size) return;
    // A rank on this host may have connected at an address that other hosts cannot use, such as
    // loopback or a Docker bridge. It is given the address at which another host reached rank 0.
    const clients = [...this.#clients].map(([rank, connection]) => {
      const [theirs, ours] = [this.#arrivals.get(rank), connection.localAddress];
      const isHere = !theirs || isLoopback(theirs) || theirs === ours;
      return { rank, connection, theirs, ours, isHere };
    });
    const usable = clients.filter(({ ours }) => ours && !isLoopback(ours));
    const external = (usable.find(({ isHere }) => !isHere) ?? usable[0])?.ours;
    const own = external ?? clients.find(({ ours }) => ours)?.ours;
    for (const { rank, connection, theirs, isHere } of clients) {
      const address = isHere ? (external ?? theirs ?? own) : theirs;
      this.#arrivals.set(rank, address);
      connection.send({ type: 'introduce', address });
    }
    this.#arrivals.set(0, own);
    this.#recordInfo(0, this.options.info(own));
  }

  #recordInfo(rank: number, info: Info): void {
    this.#peerInfos.set(rank, info);
    if (this.#peerInfos.size < this.options.size) return;
    // Listening stops before the list goes out. A rank that gets the list and at once starts
    // another rendezvous at this endpoint must not reach this server again.
    this.#stopListening();
    const message: PeersMessage<Info> = {
      type: 'roster',
      roster: this.#allRanks().map((peer) => this.#peerInfos.get(peer) as Info),
      addresses: this.#allRanks().map((peer) => this.#arrivals.get(peer)),
      salt: randomBytes(16).toString('hex'),
    };
    Connection.broadcast(this.#clients.values(), message);
    this.deliverPeers(message);
  }

  #finishFailing(error: CollectiveError): void {
    this.#stopListening();
    this.deliverError(error);
  }

  #stopListening(): void {
    this.#listener.close();
    Connection.broadcast(
      this.#unidentified,
      this.error ? toFailure(this.error) : { type: 'later' },
    );
    for (const connection of this.#unidentified) connection.close();
    this.#unidentified.clear();
  }

  #missing(): number[] {
    const present = this.#arrivals.size < this.options.size ? this.#arrivals : this.#peerInfos;
    return this.#allRanks().filter((rank) => !present.has(rank));
  }

  #allRanks(): number[] {
    return Array.from({ length: this.options.size }, (_, rank) => rank);
  }

  #cannotListen(error: NodeJS.ErrnoException): CollectiveError {
    const { endpoint } = this.options;
    let message = `${this.name(0)} cannot listen at ${describeEndpoint(endpoint)}: ${messageOf(error)}`;
    if (error.code === 'EADDRINUSE') {
      message =
        'name' in endpoint
          ? `${this.name(0)} is already taken: another process holds this job's socket. Give each job its own MASTER_PORT or id`
          : `port ${endpoint.port} is in use, by another program or another ${this.name(0)}. Choose a free one with --master-port or COLLECTIVES_PORT, or in the id`;
    }
    return rendezvousError(message, [0], error);
  }
}
