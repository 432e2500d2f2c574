// Runs one rank's steps of a program on the real library.
import assert from 'node:assert/strict';
import { connect } from 'node-collectives';
import { describeStep, generate } from './generate.mjs';
import { predict } from './model.mjs';
import { CLASSES, fillFrom, subarrayOf } from './values.mjs';
import { isOnCard, verifyContents, verifyError, verifyResult } from './verify.mjs';

/** It has a method for each kind of step. One that returns a promise is awaited. */
class Execution {
  #arrays = new Map();
  #pending = [];
  /** Calls that reuse their arguments all pass these. */
  #options = {};
  #list = [];

  /** `fail` is given the index of a step and its error. */
  constructor({ rank, steps, prediction, world, control, fail }) {
    Object.assign(this, { rank, steps, prediction, control, fail, device: world.device });
    this.communicators = new Map([[0, world]]);
  }

  async run() {
    for (const [at, step] of this.steps.entries()) {
      if (!step.ranks.includes(this.rank)) continue;
      try {
        const result = this[step.kind](step, at);
        // A needless await would end the open batches.
        if (result) await result;
      } catch (error) {
        return this.fail(at, error);
      }
    }
    for (const array of this.#arrays.values()) if (isOnCard(array)) array.free();
    await Promise.all([...this.communicators.values(), this.control].map((it) => it.close()));
  }

  create({ array, dtype, length, place, from, salt }, at) {
    const Class = CLASSES[dtype];
    const created = {
      plain: () => new Class(length),
      shared: () => new Class(new SharedArrayBuffer(length * Class.BYTES_PER_ELEMENT)),
      alloc: () => this.communicators.get(from).alloc(dtype, length),
      card: () => this.device.alloc(dtype, length),
    }[place]();
    this.#arrays.set(array, created);
    if (place === 'card') return this.#track(at, created.write(fillFrom(salt, new Class(length))));
    if (place === 'alloc') verifyContents(created, new Class(length), () => 'in a new array');
    fillFrom(salt, created);
  }

  drop({ array, collects }) {
    if (isOnCard(this.#arrays.get(array))) this.#arrays.get(array).free();
    this.#arrays.delete(array);
    if (collects) globalThis.gc();
  }

  fill({ view, salt }) {
    fillFrom(salt, this.#view(view));
  }

  write({ card, host, salt }, at) {
    const target = this.#view(card);
    const source = this.#view(host) ?? fillFrom(salt, new CLASSES[target.dtype](target.length));
    this.#call(at, {}, false, () => target.write(source));
  }

  read({ card, host }, at) {
    const out = this.#view(host);
    this.#call(at, { out }, false, () => this.#view(card).read(out));
  }

  collective({ on, ranks, form, method, op, root, parts }, at) {
    const part = parts[ranks.indexOf(this.rank)];
    const options = { op, root, out: this.#view(part.out), source: this.#view(part.source) };
    let data = form === 'object' ? [part.value] : (part.value ?? this.#view(part.data));
    if (part.list) {
      data = part.reuses ? this.#list : [];
      data.splice(0, data.length, ...part.list.map((view) => this.#view(view)));
    }
    if (part.mismatch !== 'method') return this.#issue(at, on, method, data, options, part);
    this.#issue(at, on, method === 'barrier' ? 'allreduce' : 'barrier', 1, {}, part);
  }

  transfer(step, at) {
    const options = { [step.method === 'send' ? 'to' : 'from']: step.peer };
    this.#issue(at, step.on, step.method, this.#view(step.data), options, step);
  }

  async split({ on, ranks, parts }, at) {
    const { color, key, child } = parts[ranks.indexOf(this.rank)];
    const made = await this.communicators.get(on).split({ color, key });
    assert.deepEqual(
      made && { rank: made.rank, size: made.size },
      this.prediction.outcomes[at].value,
    );
    if (made) this.communicators.set(child, made);
  }

  abort({ on }) {
    this.communicators.get(on).abort();
  }

  compute({ microseconds }) {
    const end = performance.now() + microseconds / 1000;
    while (performance.now() < end);
  }

  async yield() {}

  wait() {
    return Promise.all(this.#pending.splice(0));
  }

  meet() {
    return this.control.barrier();
  }

  async check(_, at) {
    for (const [array, expected] of this.prediction.outcomes[at]) {
      const actual = this.#arrays.get(array);
      verifyContents(isOnCard(actual) ? await actual.read() : actual, expected, (element) => {
        const covers = (it) => it.begin <= element && element < it.begin + it.length;
        const last = this.prediction.writes.findLast(
          (it) => it.at < at && it.array === array && covers(it),
        );
        return `in array ${array}. It was last written by ${describeStep(this.steps, last.at)}`;
      });
    }
  }

  #view(view) {
    return view && subarrayOf(this.#arrays, view);
  }

  #issue(at, on, method, data, wanted, { sync, reuses, refusal, mismatch }) {
    const name = refusal === 'name' ? 7 : mismatch === 'name' ? 'odd' : undefined;
    const options = Object.assign(reuses ? this.#options : {}, wanted, { name });
    const args = method === 'barrier' ? [options] : [refusal === 'data' ? 'text' : data, options];
    const communicator = this.communicators.get(on);
    const start = () => communicator[sync ? `${method}Sync` : method](...args);
    this.#call(at, { data, out: options.out }, sync, start);
    if (!reuses) return;
    // A call has read its arguments by now, so this must not affect it.
    for (const key of Object.keys(options)) delete options[key];
    if (Array.isArray(data)) data.fill(new Int32Array(1)).push(null);
  }

  #call(at, given, isSync, start) {
    const outcome = this.prediction.outcomes[at];
    const onResult = (result) => verifyResult(result, outcome, given, isSync);
    const onError = async (error) => verifyError(error, outcome, this.steps[at]);
    if (!isSync) return this.#track(at, start().then(onResult, onError));
    try {
      this.#track(at, onResult(start()));
    } catch (error) {
      this.#track(at, onError(error));
    }
  }

  #track(at, promise) {
    this.#pending.push(promise.catch((error) => this.fail(at, error)));
  }
}

/** Resolves to `{ failure }` as soon as anything differs from the model, and otherwise to `{}`. */
export async function runProgram({ id, controlId, seed, number, ...place }, onJoined) {
  const { rank, backend } = place;
  const program = generate(seed, backend, number);
  const { size, steps } = program;
  // The model runs first, so that it does not slow the calls down.
  const prediction = predict(program, rank);
  const world = await connect({ id, size, ...place });
  // The ranks meet on this, since the program may abort any of its own.
  const control = await connect({ id: controlId, size, ...place, backend: 'cpu' });
  onJoined();
  return new Promise((resolve, reject) => {
    const fail = (at, { message }) =>
      resolve({ failure: `${describeStep(steps, at)}\n${message}` });
    const execution = new Execution({ rank, steps, prediction, world, control, fail });
    execution.run().then(() => resolve({}), reject);
  });
}
