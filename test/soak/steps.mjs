// Random calls, each of which checks its own result. All ranks draw the same ones.
import assert from 'node:assert/strict';

const CLASSES = { int32: Int32Array, float32: Float32Array, float64: Float64Array };

/**
 * Each returns a method, its arguments, and what element `index` of its result must be.
 * `valueAt(rank, index)` is what `input` holds.
 */
const KINDS = {
  allreduce: ({ input, sumAt }) => ['allreduce', input(1), {}, sumAt],
  maximum: ({ input, blank, valueAt, size }) => [
    'allreduce',
    input(1),
    { op: 'max', out: blank(1) },
    (index) => valueAt(size - 1, index),
  ],
  reduce: ({ input, sumAt, root }) => ['reduce', input(1), { root }, sumAt],
  broadcast: ({ input, valueAt, root }) => [
    'broadcast',
    input(1),
    { root },
    (index) => valueAt(root, index),
  ],
  allgather: ({ input, joinedAt }) => ['allgather', input(1), {}, joinedAt(0)],
  gather: ({ input, joinedAt, root }) => ['gather', input(1), { root }, joinedAt(0)],
  alltoall: ({ input, joinedAt, size, own }) => ['alltoall', input(size), {}, joinedAt(own)],
  reduceScatter: ({ input, sumAt, size, own }) => [
    'reduceScatter',
    input(size),
    {},
    (index) => sumAt(own + index),
  ],
  scatter: ({ input, blank, valueAt, rank, size, root, own }) => [
    'scatter',
    blank(1),
    { root, source: rank === root ? input(size) : undefined },
    (index) => valueAt(root, own + index),
  ],
};

const OTHERS = {
  async list({ call, input, sumAt }) {
    for (const sums of await call('allreduce', [input(1), input(2)])) verify('list', sums, sumAt);
  },
  async scalar({ call, valueAt, sumAt, rank }) {
    assert.equal(await call('allreduce', valueAt(rank, 0)), sumAt(0));
  },
  async object({ call, rank, size, length }) {
    const textOf = (owner) => String(owner).repeat(length % 5000);
    const expected = Array.from({ length: size }, (_, owner) => textOf(owner));
    assert.deepEqual(await call('allgatherObject', textOf(rank)), expected);
  },
  async ring({ communicator, input, blank, valueAt, rank, size, root }) {
    const from = (rank + size - root) % size;
    const [, received] = await Promise.all([
      communicator.send(input(1), { to: (rank + root) % size }),
      communicator.recv(blank(1), { from }),
    ]);
    verify('ring', received, (index) => valueAt(from, index));
  },
  async mismatch({ call, input, blank, valueAt, rank, size, root }) {
    const data = input(1);
    const odd = size > 2 ? root : 1;
    const failure = await call('allreduce', rank === odd ? blank(0, 1) : data).then(
      () => assert.fail('A mismatch went unnoticed'),
      (error) => error,
    );
    if (failure.code !== 'ERR_MISMATCH') throw failure;
    assert.deepEqual(failure.ranks, [odd]);
    verify('mismatch', data, (index) => valueAt(rank, index));
  },
  barrier: ({ call }) => call('barrier'),
};

const NAMES = [...Object.keys(KINDS), ...Object.keys(OTHERS)];

function verify(name, result, expectedAt) {
  for (let index = 0; index < result.length; index++) {
    if (result[index] === expectedAt(index)) continue;
    assert.fail(`${name}: element ${index} of ${result.length} is wrong: ${result[index]}`);
  }
}

/**
 * Issues one call before it returns, and resolves once that has proved right. `shared` makes the
 * choices that ranks must agree on, and `own` those in which they may differ.
 */
export async function step(communicator, shared, own, longest) {
  const { rank, size } = communicator;
  const name = shared.pick(NAMES);
  const dtype = shared.pick(Object.keys(CLASSES));
  const length = shared.scale(longest);
  const salt = shared.below(1000);
  const root = shared.below(size);
  const allocated = shared.chance(0.3) !== own.chance(0.05);
  const suffix = own.chance(0.4) ? 'Sync' : '';

  // Small enough that every dtype adds them exactly.
  const valueAt = (owner, index) => ((index + salt) % 8191) + 10_000 * owner;
  const blank = (blocks, extra = 0) => {
    const total = blocks * length + extra * (length + 1);
    return allocated ? communicator.alloc(dtype, total) : new CLASSES[dtype](total);
  };
  const tools = {
    ...{ communicator, rank, size, root, length, valueAt, blank, own: rank * length },
    call: async (method, ...args) => communicator[method + suffix](...args),
    sumAt: (index) => size * valueAt(0, index) + 5000 * size * (size - 1),
    joinedAt: (skipped) => (index) =>
      valueAt(Math.floor(index / length), skipped + (index % length)),
    input(blocks) {
      const data = blank(blocks);
      for (let index = 0; index < data.length; index++) data[index] = valueAt(rank, index);
      return data;
    },
  };
  if (name in OTHERS) return OTHERS[name](tools);
  const [method, data, options, expectedAt] = KINDS[name](tools);
  const result = await tools.call(method, data, options);
  if (rank === root || (name !== 'reduce' && name !== 'gather')) verify(name, result, expectedAt);
}
