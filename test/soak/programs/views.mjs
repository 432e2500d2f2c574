// Chooses the arrays of one rank's steps, so that a program obeys the rules of docs/api.md on
// sharing them. A view is `{ array, begin, length }`, and stands for a subarray.

/** The user of the host arrays of reads and writes. Every other user is a communicator's number. */
export const COPIES = 'copies';

const endOf = (view) => view.begin + view.length;
const overlap = (a, b) =>
  a.array === b.array && Math.max(a.begin, b.begin) < Math.min(endOf(a), endOf(b));

/** Returns what is left of `views` once `hole` is cut out of them. */
export function subtract(views, hole) {
  return views.flatMap((view) => {
    if (!overlap(view, hole)) return view;
    const before = { ...view, length: hole.begin - view.begin };
    const after = { ...view, begin: endOf(hole), length: endOf(view) - endOf(hole) };
    return [before, after].filter(({ length }) => length > 0);
  });
}

export class Views {
  /** The live arrays, as `{ array, dtype, length, place }`. */
  arrays = [];
  /** The views that may be in flight, each with its `user`. */
  inFlight = [];
  #recent = [];
  #created = 0;

  /** `onCreate` is given each new array, before any step uses it. */
  constructor(random, onCreate) {
    this.random = random;
    this.onCreate = onCreate;
  }

  placeOf(view) {
    return this.arrays.find(({ array }) => array === view.array).place;
  }

  /**
   * Returns a view in one of `places` that overlaps nothing in `avoid`, and nothing in flight whose
   * user fails `mayShareWith`. It makes a new array if it finds none.
   */
  pick({ dtype, length, places, mayShareWith, avoid = [] }) {
    const { random } = this;
    const taken = [...avoid, ...this.inFlight.filter(({ user }) => !mayShareWith(user))];
    const suitable = this.arrays.filter(
      (it) => it.dtype === dtype && it.length >= length && places.includes(it.place),
    );
    for (let tries = 0; tries < 8 && suitable.length > 0; tries++) {
      // Faults in ordering show only where steps that are close in time share memory.
      const recent = random.chance(0.7) ? random.pick(this.#recent) : undefined;
      const again = suitable.find(({ array }) => array === recent?.array);
      const { array, length: whole } = again ?? random.pick(suitable);
      const begin = again
        ? Math.min(recent.begin, whole - length)
        : random.below(whole - length + 1);
      const view = { array, begin, length };
      if (!taken.some((other) => overlap(view, other))) return this.#remember(view);
    }
    const spare = random.chance(0.3) ? 0 : random.below(2 * length + 9);
    const array = this.#created++;
    this.arrays.push({ array, dtype, length: length + spare, place: random.pick(places) });
    this.onCreate(this.arrays.at(-1));
    return this.#remember({ array, begin: random.below(spare + 1), length });
  }

  use(view, user) {
    this.inFlight.push({ ...view, user });
  }

  /** A copy orders the earlier calls on its card memory before the later ones. */
  onCopy(view) {
    this.inFlight = subtract(this.inFlight, view);
  }

  drop(array) {
    this.arrays = this.arrays.filter((it) => it.array !== array);
    this.inFlight = this.inFlight.filter((it) => it.array !== array);
  }

  #remember(view) {
    this.#recent = [...this.#recent.slice(-3), view];
    return view;
  }
}
