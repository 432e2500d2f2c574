// Generates a batch of sends and receives, with other work between its members.
import { addCollective } from './collectives.mjs';
import { subtract } from './views.mjs';

class Batch {
  constructor(builder, communicator) {
    Object.assign(this, { builder, communicator, random: builder.random });
    /** For each rank, the members that are still to be issued, and the views of all so far. */
    this.sides = communicator.members.map(() => ({ send: [], recv: [], views: [] }));
  }

  /** Plans a send and its receive. */
  plan() {
    const { builder, random, sides } = this;
    const [from, to] = [random.below(sides.length), random.below(sides.length)];
    const shape = builder.shape();
    const pair = [this.#member('send', from, to, shape), this.#member('recv', to, from, shape)];
    if (!random.chance(0.1)) return;
    Object.assign(random.pick(pair), random.pick([{ refusal: 'data' }, { mismatch: 'name' }]));
  }

  /**
   * Issues planned members, while `goesOn` says so. Each rank mixes its sends and its receives in
   * its own way. Only a rank's last member may be a Sync call, since that waits for the peers.
   */
  issue({ goesOn = () => true, isLast = false }) {
    const { builder, communicator, random } = this;
    for (const [index, side] of this.sides.entries()) {
      const rank = communicator.members[index];
      const left = () => ['send', 'recv'].filter((method) => side[method].length > 0);
      while (left().length > 0 && goesOn()) {
        const member = side[random.pick(left())].shift();
        if (isLast && left().length === 0 && random.chance(0.25)) member.sync = true;
        builder.add('transfer', [rank], { ...builder.on(communicator), ...member });
        if (random.chance(0.12)) builder.compute(rank);
      }
    }
  }

  /** After a copy, later members may overlap the earlier ones in its memory. */
  copy() {
    const index = this.random.below(this.sides.length);
    const side = this.sides[index];
    side.views = subtract(side.views, this.builder.copy(this.communicator.members[index]));
  }

  #member(method, index, peer, shape) {
    const { id, members } = this.communicator;
    const side = this.sides[index];
    const views = this.builder.views[members[index]];
    const avoid = side.views.filter((view) => method === 'recv' || view.method === 'recv');
    const data = views.pick({ ...shape, avoid, mayShareWith: (user) => user === id });
    views.use(data, id);
    side.views.push({ ...data, method });
    side[method].push({ method, index, peer, data, reuses: this.random.chance(0.5) });
    return side[method].at(-1);
  }
}

/** `isNested` says that another communicator's batch is open, which an await would end. */
export function addBatch(builder, communicator, isNested = false) {
  const { random, hasCards } = builder;
  const batch = new Batch(builder, communicator);
  const others = isNested ? [] : builder.communicators.filter((it) => it !== communicator);
  for (let rounds = random.below(4); ; rounds--) {
    for (let count = 1 + random.below(4); count > 0; count--) batch.plan();
    if (rounds === 0) break;
    // On cards, ranks must use their communicators in the same order. So only on cpu may a call on
    // another come between a send and its receive.
    batch.issue({ goesOn: () => hasCards || random.chance(0.7) });
    for (let count = hasCards ? random.below(5) : 0; count > 0; count--) batch.copy();
    if (others.length === 0 || random.chance(0.4)) continue;
    if (random.chance(0.25)) addBatch(builder, random.pick(others), true);
    else addCollective(builder, random.pick(others), { sync: true });
  }
  batch.issue({ isLast: true });
  if (isNested || random.chance(0.5)) addCollective(builder, communicator);
  else builder.add('yield', communicator.members);
}
