// Tasks for two ranks: a program that makes every kind of vendor call, and can have one fail.
import assert from 'node:assert/strict';
import { callsSince, inject, report } from '../sim/probe.cjs';

const LONG = 2_200_000;
// Each value is repeated, or the array would travel in the consistency check and miss the library.
const REPEATS = 65;

const repeated = (values) => values.flatMap((value) => Array(REPEATS).fill(value));
const floats = (...values) => Float32Array.from(repeated(values));
const bytes = (...values) => Int8Array.from(repeated(values));

async function releaseAll({ array, long, child, communicator }) {
  array?.free();
  long?.free();
  try {
    await child?.close();
  } finally {
    await communicator?.close();
  }
}

/** Each step resolves to what it got and what it should have got. */
function stepsOf({ api, rank }, held) {
  const own = () => floats(rank + 2, rank + 5);
  const step = (method, options, expected) => async () => [
    await held.communicator[method](own(), options),
    expected[rank] ?? expected[0],
  ];
  return {
    async init() {
      held.communicator = await api.init({ timeout: 20_000 });
    },
    async alloc() {
      held.array = held.communicator.device.alloc('float32', 2 * REPEATS);
      await held.array.write(own());
    },
    async onCard() {
      await held.communicator.allreduce(held.array);
      return [await held.array.read(), floats(5, 11)];
    },
    // This call outgrows the staging buffers, and a long reduce gets a self-check of its own.
    async long() {
      held.long = held.communicator.device.alloc('float32', LONG);
      await held.long.write(new Float32Array(LONG).fill(rank + 2));
      await held.communicator.reduce(held.long);
      return [await held.long.subarray(-REPEATS).read(), floats(rank === 0 ? 5 : 3)];
    },
    async free() {
      held.long.free();
      return [await held.array.read(), floats(5, 11)];
    },
    allreduce: step('allreduce', {}, [floats(5, 11)]),
    reduce: async () => [
      await held.communicator.reduce(own()),
      rank === 0 ? floats(5, 11) : undefined,
    ],
    reduceScatter: step('reduceScatter', {}, [floats(5), floats(11)]),
    broadcast: step('broadcast', { root: 1 }, [floats(3, 6)]),
    allgather: step('allgather', {}, [floats(2, 5, 3, 6)]),
    alltoall: step('alltoall', {}, [floats(2, 3), floats(5, 6)]),
    composed: async () => [await held.communicator.allreduce(bytes(3)), bytes(6)],
    async messages() {
      const [, received] = await Promise.all([
        held.communicator.send(own(), { to: 1 - rank }),
        held.communicator.recv(floats(0, 0), { from: 1 - rank }),
      ]);
      return [received, floats(3 - rank, 6 - rank)];
    },
    async split() {
      held.child = await held.communicator.split({ color: 0 });
    },
    barrier: () => held.communicator.barrier(),
    close: () => releaseAll(held),
  };
}

/**
 * Runs the steps until one fails, and then releases everything. On rank 0, `fault` is injected just
 * before the step that it names.
 */
export async function makeAllCalls(context, fault) {
  const held = {};
  const callsByStep = {};
  let failure, lastStep;
  for (const [name, step] of Object.entries(stepsOf(context, held))) {
    lastStep = name;
    if (context.rank === 0 && fault?.step === name) inject(fault);
    const before = report().calls;
    let result;
    try {
      result = await step();
    } catch (error) {
      failure = await context.failureOf(Promise.reject(error));
      break;
    }
    if (result) assert.deepEqual(...result, `${name} gave a wrong answer`);
    callsByStep[name] = callsSince(before);
  }
  if (lastStep !== 'close') await releaseAll(held);
  return { failure, lastStep, callsByStep };
}
