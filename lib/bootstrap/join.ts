// From a place in a job to an open communicator. The ranks first meet in a star, in JavaScript, to
// compare notes. Then the addon links each to each, and the star is let go.
import { addon, MOST_RANKS, type Contact, type Entrance, type Handle } from '../addon/index.js';
import { atMost, Channel } from '../api/state.js';
import { integerIn } from '../common/validate.js';
import type { Communicator } from '../api/communicator-type.js';
import { Card } from '../api/device.js';
import { CollectiveError, ERROR_CODES, messageOf } from '../common/errors.js';
import { autoVendor } from '../vendors/registry.js';
import { communicatorOver, localityOf } from '../api/communicator.js';
import type { Settings } from '../common/options.js';
import { outcomeOf, resultOf } from '../addon/completions.js';
import type { BackendSetup } from '../vendors/types.js';
import { requireSuitable, setUpBackend, type JoinPlacement } from './backends.js';
import { meet, type Gathering } from './rendezvous/index.js';
import { agreeOn, hostsOf, introduce, type Hello } from './peer-info.js';

/** How long the star may take to tell what really lay behind a lost link. */
const NEWS_GRACE_MS = 100;

export async function join(place: JoinPlacement, settings: Settings): Promise<Communicator> {
  const joiner = new Joiner(place, settings);
  try {
    return await joiner.join();
  } catch (thrown) {
    throw await joiner.giveUp(thrown);
  } finally {
    joiner.leave();
  }
}

class Joiner {
  readonly #native = addon();
  readonly #entrances: { local?: Entrance; network?: Entrance } = {};
  #gathering?: Gathering<Hello>;
  #handle?: Handle;

  constructor(
    private readonly place: JoinPlacement,
    private readonly settings: Settings,
  ) {}

  async join(): Promise<Communicator> {
    const { place, settings } = this;
    integerIn("The job's size", place.size, 1, MOST_RANKS);
    const wish = settings.backend === 'auto' ? (autoVendor() ?? 'auto') : settings.backend;
    // A backend that connect() cannot use even on one host fails before any rank is waited for.
    if (wish !== 'auto' && place.launcher === 'connect') requireSuitable(wish, place, true);
    const roster = await this.#meet(introduce(wish, settings));

    const hosts = hostsOf(roster);
    const oneHost = hosts.every((host) => host === 0);
    const backend = agreeOn(roster, oneHost);
    requireSuitable(backend, place, oneHost);
    const { localRank, localSize } = place;
    const locality =
      localRank !== undefined && localSize !== undefined
        ? { localRank, localSize }
        : localityOf(place.rank, hosts);
    const setup = await this.#unlessFailed(
      this.#alone(() => setUpBackend(backend, place, locality, settings)),
    );

    const { libraries, vendor, index, number } = setup;
    const { check, reproducible, timeout } = settings;
    const plan = { backend, libraries, card: number, rank: place.rank, hosts };
    const handle = (this.#handle = this.#native.create({ ...plan, check, reproducible, timeout }));
    await this.#open(handle, oneHost, setup);
    const card = await this.#alone(() => Card.of(handle, vendor, index, timeout));
    return communicatorOver(new Channel(handle, { backend, libraries, settings, card }), locality);
  }

  /** Returns the error to throw, having told the other ranks. */
  async giveUp(thrown: unknown): Promise<CollectiveError> {
    let error =
      thrown instanceof CollectiveError
        ? thrown
        : new CollectiveError('ERR_UNAVAILABLE', messageOf(thrown), { cause: thrown });
    if (error.code === 'ERR_PEER_LOST' && this.#gathering) {
      error = (await atMost(NEWS_GRACE_MS, this.#gathering.failure)) ?? error;
    }
    if (error.code === 'ERR_PEER_LOST' || error.code === 'ERR_TIMEOUT') error = asRendezvous(error);
    this.#gathering?.fail(error);
    if (this.#handle) {
      this.#native.fail(this.#handle, ERROR_CODES.indexOf(error.code), error.message, error.ranks);
      this.#native.close(this.#handle);
    }
    return error;
  }

  leave(): void {
    this.#gathering?.leave();
    for (const entrance of Object.values(this.#entrances)) this.#native.stopListening(entrance);
  }

  async #meet(hello: Hello): Promise<Hello[]> {
    const { venue, rank, size } = this.place;
    if (venue === 'alone') return [hello];
    const options = {
      rank,
      size,
      timeout: this.settings.joinTimeout,
      // Ranks that meet over TCP may yet turn out to share a host.
      hello: (address: string | undefined) => ({
        ...hello,
        localDoor: this.#listen('local'),
        networkDoor: address && this.#listen('network', address),
      }),
    };
    this.#gathering =
      venue === 'mpi'
        ? await (await import('./rendezvous/through-mpi.js')).meetThroughMpi(this.place, options)
        : await meet({ ...options, venue });
    return this.#gathering.roster;
  }

  #listen(kind: 'local' | 'network', address?: string): string {
    try {
      const { handle, door } = this.#native.listen(address);
      this.#entrances[kind] = handle;
      return door;
    } catch (thrown) {
      throw this.#namingSelf(thrown);
    }
  }

  async #open(handle: Handle, oneHost: boolean, { explain }: BackendSetup): Promise<void> {
    const { local, network } = this.#entrances;
    const entrance = oneHost ? local : (network ?? local);
    const contacts = this.#contacts(entrance === local);
    const id = this.#native.open(handle, this.settings.joinTimeout, entrance, contacts);
    const outcome = await this.#unlessFailed(outcomeOf(id));
    try {
      resultOf(outcome);
    } catch (thrown) {
      const error = thrown as CollectiveError;
      if (error.code === 'ERR_INVALID_ARGUMENT') throw asRendezvous(error);
      const isOurLibrary = error.code !== 'ERR_TIMEOUT' && error.ranks.includes(this.place.rank);
      throw isOurLibrary && explain ? explain(error) : error;
    }
  }

  #contacts(local: boolean): Contact[] {
    if (!this.#gathering) return [];
    const gathering = this.#gathering;
    const { rank } = this.place;
    const ticket = (from: number, to: number) =>
      gathering.sign(`link ${from} ${to}`).toString('base64');
    return gathering.roster.map(({ localDoor, networkDoor }, peer) => ({
      host: local ? undefined : gathering.addresses[peer],
      door: (local ? localDoor : networkDoor) ?? '',
      ourTicket: ticket(rank, peer),
      theirTicket: ticket(peer, rank),
    }));
  }

  /** Runs a step that involves no other rank. All will hear of its failure, so that names this one. */
  async #alone<Value>(step: () => Value | Promise<Value>): Promise<Value> {
    try {
      return await step();
    } catch (thrown) {
      throw this.#namingSelf(thrown);
    }
  }

  #namingSelf(thrown: unknown): unknown {
    const { rank, size } = this.place;
    if (size === 1 || !(thrown instanceof CollectiveError)) return thrown;
    const { code, message, status, cause } = thrown;
    const details = { ranks: [rank], status, cause };
    return new CollectiveError(code, `On rank ${rank}: ${message}`, details);
  }

  #unlessFailed<Value>(work: Promise<Value>): Promise<Value> {
    if (!this.#gathering) return work;
    return Promise.race([work, this.#gathering.failure.then((error) => Promise.reject(error))]);
  }
}

function asRendezvous({ message, ranks }: CollectiveError): CollectiveError {
  const text = message.startsWith('Joining') ? message : `Joining failed. ${message}`;
  return new CollectiveError('ERR_RENDEZVOUS', text, { ranks });
}
