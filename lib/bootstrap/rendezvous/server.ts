import { randomBytes } from 'node:crypto';
import { type CollectiveError, messageOf } from '../../common/errors.js';
import { Link } from './connection.js';
import {
  type ChairMessage,
  fromFailure,
  type GuestMessage,
  Meeting,
  rendezvousError,
  type Roster,
  toFailure,
} from './protocol.js';
import { Door } from './sockets.js';
import { describeVenue, isLoopback } from '../endpoint.js';

type GuestLink<Hello> = Link<GuestMessage<Hello>, ChairMessage<Hello>>;

// After a failure the door stays open this long for ranks that are on their way, which would
// otherwise wait out their timeout. A loss is urgent; a wrong size is there from the start.
const LINGER_AFTER_LOSS_MS = 250;
const LINGER_AFTER_WRONG_SIZE_MS = 3000;

/** Rank 0's side of a meeting: the centre of the star. */
export class Chair<Hello> extends Meeting<Hello> {
  readonly #door = new Door<GuestMessage<Hello>, ChairMessage<Hello>>(
    this.options.venue,
    this.options.size,
    (link) => void this.#serve(link).catch((thrown: unknown) => this.fail(this.blameSelf(thrown))),
  );
  /** Have proved the secret, and have yet to say who they are. */
  readonly #unnamed = new Set<GuestLink<Hello>>();
  readonly #guests = new Map<number, GuestLink<Hello>>();
  /** Everyone who has arrived, with their end's address. */
  readonly #arrivals = new Map<number, string | undefined>([[0, undefined]]);
  readonly #hellos = new Map<number, Hello>();
  #finished = 0;

  protected async start(): Promise<void> {
    const port = await this.#door.open().catch((error: NodeJS.ErrnoException) => {
      throw this.#cannotListen(error);
    });
    if (this.error) return this.#door.close();
    if (port !== undefined) this.options.onListening?.(port);
    this.#introduceIfAllArrived();
  }

  protected onOverdue(timeout: number): void {
    const { size } = this.options;
    const present = this.#arrivals.size < size ? this.#arrivals : this.#hellos;
    const missing = this.#everyone().filter((rank) => !present.has(rank));
    const { refusals } = this.#door;
    const advice = refusals
      ? `${refusals} connection(s) had another secret: COLLECTIVES_TOKEN (or the id) must be the same everywhere`
      : `Check that all ${size} were started and can reach ${this.name(0)}, or raise COLLECTIVES_JOIN_TIMEOUT`;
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
    Link.broadcast(this.#guests.values(), toFailure(error));
    for (const link of this.#guests.values()) link.close();
    if (linger && this.#arrivals.size < this.options.size) {
      this.setDeadline(linger, () => this.#giveUp(error));
    } else {
      this.#giveUp(error);
    }
  }

  protected finish(): void {
    if (++this.#finished < this.options.size) return;
    Link.broadcast(this.#guests.values(), { type: 'finished' });
    this.onAllFinished?.();
  }

  /** The links stay open, so that those who are still there hear of each other's failures. */
  protected leave(): void {
    Link.broadcast(this.#guests.values(), { type: 'leave' });
    for (const link of this.#guests.values()) link.unref();
  }

  async #serve(link: GuestLink<Hello>): Promise<void> {
    this.#unnamed.add(link);
    const arrival = await link.receive();
    if (!this.#unnamed.delete(link) || arrival?.type !== 'arrive') return link.close();
    const { rank } = arrival;
    const refusal = this.#register(arrival);
    if (refusal) {
      link.send(refusal);
      link.close();
      if (this.error && this.#arrivals.size >= this.options.size) this.#giveUp(this.error);
      return;
    }
    this.#guests.set(rank, link);
    this.#introduceIfAllArrived();

    for (;;) {
      const message = await link.receive();
      if (this.error) return;
      if (!message) return this.fail(this.lost(rank), LINGER_AFTER_LOSS_MS);
      if (message.type === 'leave') return link.destroy();
      if (message.type === 'failure') return this.fail(fromFailure(message));
      if (message.type === 'finished') this.finish();
      if (this.gathered) continue;
      if (message.type === 'overdue') this.onOverdue(message.timeout);
      if (message.type === 'hello') this.#record(rank, message.hello);
    }
  }

  /** Notes an arrival, and returns what to answer if it cannot stay. */
  #register(arrival: GuestMessage<Hello> & { type: 'arrive' }): ChairMessage<Hello> | undefined {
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

  #introduceIfAllArrived(): void {
    if (this.#arrivals.size < this.options.size) return;
    // Ranks on this host may have come over loopback, which is of no use to other hosts.
    const ours = [...this.#guests.values()].map((link) => link.localAddress);
    const outward = ours.find((address) => address && !isLoopback(address));
    for (const [rank, link] of this.#guests) {
      const theirs = this.#arrivals.get(rank);
      const address = theirs && isLoopback(theirs) ? (outward ?? theirs) : theirs;
      this.#arrivals.set(rank, address);
      link.send({ type: 'introduce', address });
    }
    this.#arrivals.set(0, outward ?? ours[0]);
    this.#record(0, this.options.hello(outward ?? ours[0]));
  }

  #record(rank: number, hello: Hello): void {
    this.#hellos.set(rank, hello);
    if (this.#hellos.size < this.options.size) return;
    // Before the roster goes out, so that whoever meets here again finds only the next meeting.
    this.#closeDoor();
    const roster: Roster<Hello> = {
      type: 'roster',
      roster: this.#everyone().map((member) => this.#hellos.get(member) as Hello),
      addresses: this.#everyone().map((member) => this.#arrivals.get(member)),
      salt: randomBytes(16).toString('hex'),
    };
    Link.broadcast(this.#guests.values(), roster);
    this.deliverRoster(roster);
  }

  #giveUp(error: CollectiveError): void {
    this.#closeDoor();
    this.deliverError(error);
  }

  #closeDoor(): void {
    this.#door.close();
    Link.broadcast(this.#unnamed, this.error ? toFailure(this.error) : { type: 'later' });
    for (const link of this.#unnamed) link.close();
    this.#unnamed.clear();
  }

  #everyone(): number[] {
    return Array.from({ length: this.options.size }, (_, rank) => rank);
  }

  #cannotListen(error: NodeJS.ErrnoException): CollectiveError {
    const { venue } = this.options;
    let message = `${this.name(0)} cannot listen at ${describeVenue(venue)}: ${messageOf(error)}`;
    if (error.code === 'EADDRINUSE') {
      message =
        'name' in venue
          ? `${this.name(0)} is already taken: another process holds this job's socket. Give each job its own MASTER_PORT or id`
          : `port ${venue.port} is in use, by another program or another ${this.name(0)}. Choose a free one with --master-port or COLLECTIVES_PORT, or in the id`;
    }
    return rendezvousError(message, [0], error);
  }
}
