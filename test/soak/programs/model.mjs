// Predicts what a program does, from the promises of docs/api.md and docs/errors.md alone. It runs
// the steps of all ranks one after another, on ordinary arrays.
//
// A call's outcome is `{ error }`, or says what it resolves to: `returns` names the argument that
// comes back, `contents` holds the elements of the result, and `value` is any other result.
import { CLASSES, fillFrom, subarrayOf } from './values.mjs';

const OPS = { sum: (a, b) => a + b, max: Math.max, min: Math.min };
const REFUSED = { error: { code: 'ERR_INVALID_ARGUMENT' } };
const mismatchOf = (rank) => ({ error: { code: 'ERR_MISMATCH', ranks: [rank] } });

function reduce([first, ...rest], op) {
  const [result, combine] = [first.slice(), OPS[op]];
  for (const input of rest) {
    for (let at = 0; at < result.length; at++) result[at] = combine(result[at], input[at]);
  }
  return result;
}

function join(pieces) {
  const result = new pieces[0].constructor(pieces.length * pieces[0].length);
  pieces.forEach((piece, index) => result.set(piece, index * piece.length));
  return result;
}

/** Returns each rank's result, given each rank's input. */
function resultsOf({ form, op, root }, inputs) {
  const size = inputs.length;
  const each = (resultOf) => inputs.map((_, index) => resultOf(index));
  const piece = (array, at) =>
    array.slice((at * array.length) / size, ((at + 1) * array.length) / size);
  const whole = op ? reduce(inputs, op) : undefined;
  return {
    list: () => each(() => whole),
    allreduce: () => each(() => whole),
    reduce: () => each((index) => (index === root ? whole : undefined)),
    reduceScatter: () => each((index) => piece(whole, index)),
    broadcast: () => each(() => inputs[root].slice()),
    allgather: () => Array(size).fill(join(inputs)),
    gather: () => each((index) => (index === root ? join(inputs) : undefined)),
    scatter: () => each((index) => piece(inputs[root], index)),
    alltoall: () => each((index) => join(inputs.map((input) => piece(input, index)))),
  }[form]();
}

/** These write to `data` unless they have an `out`. The others then make a new array. */
const IN_PLACE = ['allreduce', 'reduce', 'broadcast', 'scatter'];

class Model {
  /** For each sender and receiver, the sends or the receives that have no counterpart yet. */
  #unmatched = new Map();
  #aborted = new Set();

  constructor(size, observer) {
    this.observer = observer;
    this.arrays = Array.from({ length: size }, () => new Map());
    this.outcomes = [];
    this.writes = [];
  }

  create({ ranks: [rank], array, dtype, length, salt }, at) {
    this.arrays[rank].set(array, new CLASSES[dtype](length));
    this.fill({ ranks: [rank], view: { array, begin: 0, length }, salt }, at);
  }

  drop({ ranks: [rank], array }) {
    this.arrays[rank].delete(array);
  }

  fill({ ranks: [rank], view, salt }, at) {
    this.#store(at, rank, view, fillFrom(salt, this.#load(rank, view).slice()));
  }

  write({ ranks: [rank], card, host, salt }, at) {
    if (host) this.#store(at, rank, card, this.#load(rank, host));
    else this.fill({ ranks: [rank], view: card, salt }, at);
    this.#expect(at, rank, {});
  }

  read({ ranks: [rank], card, host }, at) {
    const contents = this.#load(rank, card).slice();
    if (host) this.#store(at, rank, host, contents);
    this.#expect(at, rank, { contents, returns: host && 'out' });
  }

  check({ ranks }, at) {
    if (!ranks.includes(this.observer)) return;
    this.outcomes[at] = structuredClone(this.arrays[this.observer]);
  }

  abort({ on }) {
    this.#aborted.add(on);
  }

  split({ ranks, parts }, at) {
    for (const [index, { color, key }] of parts.entries()) {
      const group = parts.filter((part) => part.color === color);
      const before = (part) => part.key < key || (part.key === key && parts.indexOf(part) < index);
      const place = { rank: group.filter(before).length, size: group.length };
      this.#expect(at, ranks[index], { value: color === undefined ? undefined : place });
    }
  }

  collective(step, at) {
    const outcomes = this.#failuresOf(step) ?? this.#run(step, at);
    step.ranks.forEach((rank, index) => this.#expect(at, rank, outcomes[index]));
  }

  transfer(step, at) {
    const { on, method, index, peer } = step;
    const lane = String(method === 'send' ? [on, index, peer] : [on, peer, index]);
    const queue = this.#unmatched.get(lane) ?? [];
    this.#unmatched.set(lane, queue);
    const own = { ...step, at, rank: step.ranks[0] };
    if (queue.length === 0 || queue[0].method === method) return void queue.push(own);

    const pair = method === 'send' ? [own, queue.shift()] : [queue.shift(), own];
    const [send, recv] = pair;
    const refused = pair.find(({ refusal }) => refusal);
    if (refused || send.mismatch || recv.mismatch) {
      const mismatch = mismatchOf(refused?.index ?? Math.max(index, peer));
      for (const it of pair) this.#expect(it.at, it.rank, it === refused ? REFUSED : mismatch);
      return;
    }
    const contents = this.#load(send.rank, send.data).slice();
    this.#store(recv.at, recv.rank, recv.data, contents);
    this.#expect(send.at, send.rank, {});
    this.#expect(recv.at, recv.rank, { contents, returns: 'data' });
  }

  #failuresOf({ on, parts, abortedBy }) {
    if (this.#aborted.has(on)) {
      return parts.map(() => ({ error: { code: 'ERR_ABORTED', ranks: [abortedBy] } }));
    }
    const odd = parts.findIndex(({ refusal, mismatch }) => refusal || mismatch);
    if (odd < 0) return undefined;
    // Of two ranks that merely differ, the lower counts as right.
    const blamed = parts.length === 2 && parts[odd].mismatch ? 1 : odd;
    return parts.map(({ refusal }) => (refusal ? REFUSED : mismatchOf(blamed)));
  }

  #run(step, at) {
    const { form, ranks, parts } = step;
    const values = parts.map(({ value }) => value);
    if (form === 'barrier') return parts.map(() => ({}));
    if (form === 'scalar') return parts.map(() => ({ value: values.reduce(OPS.sum) }));
    if (form === 'object') return parts.map(() => ({ value: values.map((value) => [value]) }));

    const resultsFor = (viewOf) =>
      resultsOf(
        step,
        parts.map((part, index) => this.#load(ranks[index], viewOf(part))),
      );
    if (form === 'list') {
      for (const item of parts[0].list.keys()) {
        const results = resultsFor(({ list }) => list[item]);
        parts.forEach(({ list }, index) =>
          this.#store(at, ranks[index], list[item], results[index]),
        );
      }
      return parts.map(() => ({ returns: 'data' }));
    }
    return resultsFor(({ source, data }) => source ?? data).map((contents, index) => {
      if (!contents) return {};
      const returns = parts[index].out ? 'out' : IN_PLACE.includes(form) ? 'data' : undefined;
      if (returns) this.#store(at, ranks[index], parts[index][returns], contents);
      return { contents, returns };
    });
  }

  #load(rank, view) {
    return subarrayOf(this.arrays[rank], view);
  }

  #store(at, rank, view, contents) {
    this.#load(rank, view).set(contents);
    if (rank === this.observer) this.writes.push({ at, ...view });
  }

  #expect(at, rank, outcome) {
    if (rank === this.observer) this.outcomes[at] = outcome;
  }
}

/**
 * Returns what `rank` must see: the `outcomes` by step, and the `writes` to its arrays. The outcome
 * of a check is the contents of all its arrays.
 */
export function predict({ size, steps }, rank) {
  const model = new Model(size, rank);
  // The steps that the model has no method for affect only timing.
  steps.forEach((step, at) => model[step.kind]?.(step, at));
  return { outcomes: model.outcomes, writes: model.writes };
}
