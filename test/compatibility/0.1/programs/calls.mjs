// Three ranks make every call with every option: async, Sync, and as a top-level function.
import { deepStrictEqual as equal, ok, strictEqual as same } from 'node:assert';
import * as functions from 'node-collectives';

const comm = await functions.init();
const { rank, size } = comm;
same(size, 3);

const ints = (...values) => Int32Array.from(values);
/** Ranks 0, 1 and 2 hold 1 2 3, 11 12 13 and 21 22 23. */
const mine = () => ints(1, 2, 3).map((value) => value + 10 * rank);
const SUM = ints(33, 36, 39);
const ALL = ints(1, 2, 3, 11, 12, 13, 21, 22, 23);

async function reductions(call) {
  const [data, out] = [mine(), new Int32Array(3)];
  same(await call('allreduce', data, { op: 'max', out, name: 'peak' }), out);
  equal([data, out], [mine(), ints(21, 22, 23)]);
  same(await call('allreduce', data), data);
  equal(data, SUM);

  same(await call('allreduce', rank + 0.5), 4.5);
  same(await call('allreduce', rank + 0.5, { op: 'avg', name: 'loss' }), 1.5);
  same(await call('allreduce', 2n ** 60n + BigInt(rank), { op: 'max' }), 2n ** 60n + 2n);
  const list = [mine(), Float64Array.of(rank, -rank)];
  same(await call('allreduce', list, { op: 'min', name: 'layers' }), list);
  equal(list, [ints(1, 2, 3), Float64Array.of(0, -2)]);

  const own = mine();
  const reduced = await call('reduce', own, { op: 'min', root: 2, out, name: 'least' });
  same(reduced, rank === 2 ? out : undefined);
  equal([own, out], [mine(), rank === 2 ? ints(1, 2, 3) : ints(21, 22, 23)]);
  same(await call('reduce', own), rank === 0 ? own : undefined);
  equal(own, rank === 0 ? SUM : mine());

  const piece = new Int32Array(1);
  equal(await call('reduceScatter', mine()), ints(SUM[rank]));
  same(await call('reduceScatter', mine(), { op: 'max', out: piece, name: 'shard' }), piece);
  equal(piece, ints(21 + rank));
}

async function movement(call) {
  const [data, all, out] = [mine(), new Int32Array(9), new Int32Array(3)];
  equal(await call('broadcast', mine()), ints(1, 2, 3));
  same(await call('broadcast', data, { root: 1, name: 'weights' }), data);
  equal(data, ints(11, 12, 13));

  equal(await call('allgather', mine()), ALL);
  equal(await call('allgather', Uint8ClampedArray.of(rank)), Uint8ClampedArray.of(0, 1, 2));
  equal(await call('allgather', Buffer.of(rank)), Buffer.of(0, 1, 2));
  same(await call('allgather', mine(), { out: all, name: 'all' }), all);
  equal(all, ALL);

  equal(await call('gather', mine()), rank === 0 ? ALL : undefined);
  const gathered = await call('gather', mine(), { root: 1, out: all.fill(0), name: 'results' });
  same(gathered, rank === 1 ? all : undefined);
  equal(all, rank === 1 ? ALL : new Int32Array(9));

  same(await call('scatter', out, rank === 0 ? { source: ALL } : undefined), out);
  equal(out, mine());
  const source = ints(7, 8, 9).map((value) => value * rank);
  equal(await call('scatter', ints(0), { root: 2, source, name: 'work' }), ints(14 + 2 * rank));

  const column = ints(1 + rank, 11 + rank, 21 + rank);
  equal(await call('alltoall', mine()), column);
  same(await call('alltoall', mine(), { out, name: 'transpose' }), out);
  equal(out, column);

  if (rank === 2) same(await call('send', mine(), { to: 1, name: 'batch' }), undefined);
  if (rank === 1) same(await call('recv', out, { from: 2, name: 'batch' }), out);
  equal(out, rank === 1 ? ints(21, 22, 23) : column);
  same(await call('barrier'), undefined);
  same(await call('barrier', { name: 'saved' }), undefined);

  const state = (of) => ({ step: BigInt(of), at: new Date(of), seen: new Map([[of, ints(of)]]) });
  equal(await call('broadcastObject', rank === 0 ? state(0) : undefined), state(0));
  equal(await call('broadcastObject', state(rank), { root: 2, name: 'state' }), state(2));
  equal(await call('allgatherObject', state(rank), { name: 'states' }), [0, 1, 2].map(state));
}

/** The bits of 1, 2, 3 and 6 in each 16-bit format. */
const HALVES = {
  float16: [0x3c00, 0x4000, 0x4200, 0x4600],
  bfloat16: [0x3f80, 0x4000, 0x4040, 0x40c0],
};

async function halves(call) {
  for (const [dtype, [one, two, three, six]] of Object.entries(HALVES)) {
    const bits = (...values) => Uint16Array.from(values);
    const all = bits(one, two, three);
    const own = (length = 1) => new Uint16Array(length).fill(all[rank]);
    for (const [op, result] of Object.entries({
      sum: six,
      prod: six,
      max: three,
      min: one,
      avg: two,
    }))
      equal(await call('allreduce', own(), { dtype, op }), bits(result));
    equal(await call('allreduce', [own()], { dtype }), [bits(six)]);
    equal(await call('reduce', own(), { dtype }), rank === 0 ? bits(six) : undefined);
    equal(await call('reduceScatter', own(3), { dtype }), bits(six));
    equal(await call('broadcast', own(), { dtype }), bits(one));
    equal(await call('allgather', own(), { dtype }), all);
    equal(await call('gather', own(), { dtype }), rank === 0 ? all : undefined);
    equal(await call('scatter', bits(0), { dtype, source: all }), own());
    equal(await call('alltoall', own(3), { dtype }), all);
    if (rank === 0) await call('send', own(), { dtype, to: 1 });
    if (rank === 1) equal(await call('recv', own(), { dtype, from: 0 }), bits(one));
  }
}

function promised(result) {
  ok(result instanceof Promise);
  return result;
}

function finished(result) {
  ok(!(result instanceof Promise));
  return result;
}

for (const call of [
  (name, ...args) => promised(comm[name](...args)),
  (name, ...args) => finished(comm[`${name}Sync`](...args)),
  (name, ...args) => promised(functions[name](...args)),
]) {
  await reductions(call);
  await movement(call);
  await halves(call);
}

const CLASSES = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};

// The second product wraps in the 8-bit dtypes, as it does when the expected array is made.
const RESULTS = { sum: [9, 24], prod: [24, 504], max: [4, 9], min: [2, 7], avg: [3, 8] };
for (const [dtype, Class] of Object.entries(CLASSES)) {
  const array = (values) => Class.from(values, dtype.endsWith('int64') ? BigInt : Number);
  const data = comm.alloc(dtype, 2);
  equal(data, array([0, 0]));
  for (const [op, result] of Object.entries(RESULTS)) {
    if (op === 'avg' && !dtype.startsWith('float')) continue;
    data.set(array([2 + rank, 9 - rank]));
    equal(await comm.allreduce(data, { op }), array(result), `${op} of ${dtype}`);
  }
}
if (globalThis.Float16Array) {
  const { Float16Array } = globalThis;
  equal(await comm.allreduce(comm.alloc('float16', 1).fill(rank)), Float16Array.of(3));
}

// A view over shared memory changes only within its bounds.
const shared = new Int32Array(new SharedArrayBuffer(12));
shared.set(mine());
await comm.allreduce(shared.subarray(1), { out: shared.subarray(1) });
equal([...shared], [mine()[0], 36, 39]);
equal(await comm.allreduce(ints()), ints());

// Calls in flight take effect in order, and a batch of sends and receives can go round a ring.
const [chained, incoming] = [mine(), ints(0)];
await Promise.all([
  comm.allreduce(chained),
  comm.allreduce(chained),
  comm.send(ints(rank + 1), { to: (rank + 1) % size }),
  comm.recv(incoming, { from: (rank + 2) % size }),
]);
equal([chained, incoming], [ints(99, 108, 117), ints([3, 1, 2][rank])]);

// One options object may serve several calls, though `op` means nothing to an allgather.
const options = { op: 'max', name: 'step' };
equal(await comm.allreduce(mine(), options), ints(21, 22, 23));
equal(await comm.allgather(mine(), options), ALL);

const parity = await comm.split({ color: rank % 2, key: -rank, name: 'parity' });
equal([parity.rank, parity.backend], [[1, 0, 0][rank], comm.backend]);
equal(await parity.allgatherObject(rank), rank === 1 ? [1] : [2, 0]);
await parity[Symbol.asyncDispose]();
const workers = await comm.split({ color: rank === 0 ? undefined : 5 });
if (rank === 0) same(workers, undefined);
else equal([workers.rank, workers.size, await workers.allreduce(rank)], [rank - 1, 2, 3]);
await workers?.close();

await comm.barrier();
await comm.close();
console.log(JSON.stringify({ rank, backend: comm.backend }));
