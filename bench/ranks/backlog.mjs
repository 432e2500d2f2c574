// A rank's side of the `backlog` section: it queues many pieces of work before it awaits any.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { performance } from 'node:perf_hooks';
import { mebibytesOf } from './probes.mjs';

const WARM_UP_COUNT = 1000;

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const one = () => Int32Array.of(1);

/** Each queues `count` pieces on a job of 2 ranks, and resolves to numbers that must all be 2. */
const WAYS = {
  calls: (comm, count) => Promise.all(times(count, () => comm.allreduce(1))),

  async objects(comm, count) {
    const results = await Promise.all(times(count, (index) => comm.allgatherObject({ index })));
    return results.map(({ length }) => length);
  },

  async list(comm, count) {
    return (await comm.allreduce(times(count, one))).map(([value]) => value);
  },

  async batch(comm, count) {
    const peer = 1 - comm.rank;
    const received = times(count, one);
    const sends = times(count, () => comm.send(Int32Array.of(2), { to: peer }));
    await Promise.all([...sends, ...received.map((array) => comm.recv(array, { from: peer }))]);
    return received.map(([value]) => value);
  },

  async alloc(comm, count) {
    const arrays = times(count, () => comm.alloc('int32', 1).fill(1));
    return (await Promise.all(arrays.map((array) => comm.allreduce(array)))).map(([it]) => it);
  },

  'card-chain'(comm, count) {
    const array = comm.device.alloc('int32', 1);
    return Promise.all(times(count, () => reduceOnCard(comm, array)));
  },

  'card-arrays': (comm, count) =>
    Promise.all(times(count, () => reduceOnCard(comm, comm.device.alloc('int32', 1)))),

  async 'card-batch'(comm, count) {
    const array = comm.device.alloc('int32', count);
    const parts = times(count, (index) => array.subarray(index, index + 1));
    const write = (part) => part.write(Int32Array.of(2 - comm.rank));
    const transfer = (part) =>
      comm.rank === 0 ? comm.send(part, { to: 1 }) : comm.recv(part, { from: 0 });
    await Promise.all(parts.flatMap((part) => [write(part), transfer(part)]));
    return [...(await array.read())];
  },
};

async function reduceOnCard(comm, array) {
  const results = await Promise.all([array.write(one()), comm.allreduce(array), array.read()]);
  return results[2][0];
}

/** The first task of a rank. Rank 1 starts only when rank 0 has queued everything. */
export async function backlog(join, { way, count }) {
  const communicator = await join();
  const gate = await communicator.split({ color: 0 });
  await WAYS[way](communicator, WARM_UP_COUNT);
  await gate.barrier();

  // This resets the peak of resident memory.
  writeFileSync('/proc/self/clear_refs', '5');
  const before = mebibytesOf('VmRSS');
  const start = performance.now();
  if (communicator.rank === 1) await gate.barrier();
  const pending = WAYS[way](communicator, count);
  if (communicator.rank === 0) await gate.barrier();
  const results = await pending;
  const cost = { milliseconds: performance.now() - start, MiB: mebibytesOf('VmHWM') - before };
  assert.deepEqual(results, Array(count).fill(2));
  return cost;
}
