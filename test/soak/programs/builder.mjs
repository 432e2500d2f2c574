// The state of a program that is being generated, and the steps that involve a single rank.
import { COPIES, Views } from './views.mjs';

const HOST_PLACES = ['plain', 'alloc', 'shared'];

export class Builder {
  steps = [];
  /** The communicator that is about to be aborted, or has just been. */
  aborting;
  /** How many reductions so far have been sums of floats. */
  floatSums = 0;

  constructor(random, { backend, size, dtypes, longest }) {
    Object.assign(this, { random, backend, dtypes, longest });
    this.hasCards = backend !== 'cpu';
    this.places = this.hasCards ? [...HOST_PLACES, 'card'] : HOST_PLACES;
    this.everyone = Array.from({ length: size }, (_, rank) => rank);
    /** The usable communicators. `members` lists their ranks as the first one numbers them. */
    this.communicators = [{ id: 0, members: this.everyone }];
    this.splitCount = 0;
    this.views = this.everyone.map((rank) => new Views(random, (it) => this.#create(rank, it)));
  }

  add(kind, ranks, details) {
    this.steps.push({ kind, ranks, ...details });
  }

  /** The fields that each call on `communicator` has. */
  on(communicator) {
    const { id, abortedBy } = communicator;
    return communicator === this.aborting ? { on: id, abortedBy } : { on: id };
  }

  /** Draws what the ranks of one call have in common. */
  shape() {
    const { random, longest } = this;
    // The fast paths need the arrays of all ranks in the same kind of memory.
    const fastest = this.hasCards ? 'card' : 'alloc';
    return {
      dtype: random.pick(this.dtypes),
      length: random.chance(0.5) ? random.below(longest) : random.scale(longest),
      places: random.chance(0.6) ? [fastest] : this.places,
    };
  }

  compute(rank) {
    this.add('compute', [rank], { microseconds: 1100 + this.random.below(2000) });
  }

  /** Adds a read or a write that is not awaited, and returns its view of the card. */
  copy(rank) {
    const { random } = this;
    const views = this.views[rank];
    const shape = this.shape();
    const mayShareWith = (user) => user !== this.aborting?.id;
    const card = views.pick({ ...shape, places: ['card'], mayShareWith });
    const host = random.chance(0.4)
      ? views.pick({ ...shape, places: HOST_PLACES, mayShareWith: (user) => user === COPIES })
      : undefined;
    if (host) views.use(host, COPIES);
    views.onCopy(card);
    if (random.chance(0.5)) this.add('read', [rank], { card, host });
    else this.add('write', [rank], { card, host, salt: host ? undefined : random.below(1e6) });
    return card;
  }

  /** Overwrites a host array from JavaScript. Nothing in flight may use it. */
  fill(rank, view) {
    if (view === undefined) {
      view = this.views[rank].pick({
        ...this.shape(),
        places: HOST_PLACES,
        mayShareWith: () => false,
      });
    }
    this.add('fill', [rank], { view, salt: this.random.below(1e6) });
  }

  /** Frees a card array or forgets a host array, though calls in flight may use it. */
  drop(rank, array = this.random.pick(this.views[rank].arrays)?.array) {
    if (array === undefined) return;
    this.views[rank].drop(array);
    this.add('drop', [rank], { array, collects: this.random.chance(0.05) });
  }

  /** The ranks await all that they have issued. */
  wait(ranks) {
    for (const rank of ranks) this.views[rank].inFlight = [];
    this.add('wait', ranks);
  }

  /** The ranks wait, and then compare all their arrays with the model's. */
  check(ranks) {
    this.wait(ranks);
    this.add('check', ranks);
  }

  #create(rank, array) {
    const usable = this.communicators.filter(
      (it) => it !== this.aborting && it.members.includes(rank),
    );
    const from = array.place === 'alloc' ? this.random.pick(usable)?.id : undefined;
    if (array.place === 'alloc' && from === undefined) array.place = 'plain';
    this.add('create', [rank], { ...array, from, salt: this.random.below(1e6) });
  }
}
