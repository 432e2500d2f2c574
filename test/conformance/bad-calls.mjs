// Calls that every backend must refuse, and the task that tries them inside a rank.
import assert from 'node:assert/strict';

function detached() {
  const array = new Float32Array(4);
  structuredClone(array.buffer, { transfer: [array.buffer] });
  return array;
}

function freed(device) {
  const array = device.alloc('float32', 4);
  const view = array.subarray(1, 3);
  array.free();
  return view;
}

function overlappingOnCard(device) {
  const array = device.alloc('float32', 5);
  return [array.subarray(0, 4), { out: array.subarray(1, 5) }];
}

const floats = (length) => new Float32Array(length);

/** The counts that divide `data` evenly, but for the last. */
const fours = (size, last = 4) => [...Array(size - 1).fill(4), last];

function cyclic(data) {
  const record = { data, inner: {} };
  record.inner.outer = record;
  return record;
}

const nested = (levels, value) => (levels ? { a: nested(levels - 1, value) } : value);

/**
 * `call` gives a method and its arguments. `data` is a Float32Array of 4 elements for each rank, and
 * `shifted` is as long and starts one element into it. `says` is what the message must tell.
 */
export const BAD_CALLS = {
  'a plain array': {
    says: /TypedArray/,
    call: () => ['allreduce', [1, 2, 3]],
  },
  'no data': {
    says: /TypedArray.*undefined/,
    call: () => ['broadcast'],
  },
  'an ArrayBuffer': {
    says: /TypedArray.*ArrayBuffer/,
    call: ({ data }) => ['allgather', data.buffer],
  },
  'a DataView': {
    says: /TypedArray.*DataView/,
    call: ({ data }) => ['allreduce', new DataView(data.buffer)],
  },
  'a scalar to gather': {
    says: /TypedArray.*1\.5/,
    call: () => ['gather', 1.5],
  },
  'a list to allgather': {
    says: /TypedArray.*Array/,
    call: ({ data }) => ['allgather', [data]],
  },
  'a bigint past int64': {
    says: /9223372036854775808n/,
    call: () => ['allreduce', 2n ** 63n],
  },
  'a Uint8ClampedArray in a reduction': {
    says: /Uint8ClampedArray/,
    call: () => ['allreduce', new Uint8ClampedArray(4)],
  },
  'a detached buffer': {
    says: /detached/,
    call: () => ['allreduce', detached()],
  },
  'an unknown op': {
    says: /op must be .*sum.*prod.*max.*min.*avg.*"mean"/,
    call: ({ data }) => ['allreduce', data, { op: 'mean' }],
  },
  'an op in place of the options': {
    says: /options must be .*"max"/,
    call: ({ data }) => ['allreduce', data, 'max'],
  },
  'a misspelt option': {
    says: /operation/,
    call: ({ data }) => ['allreduce', data, { operation: 'max' }],
  },
  'the average of integers': {
    says: /avg.*int32|int32.*avg/,
    call: () => ['allreduce', new Int32Array(4), { op: 'avg' }],
  },
  'a dtype that the array cannot hold': {
    says: /Uint16Array/,
    call: ({ data }) => ['allreduce', data, { dtype: 'bfloat16' }],
  },
  'an unknown dtype': {
    says: /dtype must be .*bfloat16.*"half"/,
    call: () => ['allreduce', new Uint16Array(4), { dtype: 'half' }],
  },
  'a name that is no string': {
    says: /name must be .*string.*7/,
    call: ({ data }) => ['allreduce', data, { name: 7 }],
  },
  'a root past the last rank': {
    says: /root must be .*0/,
    call: ({ data, size }) => ['reduce', data, { root: size }],
  },
  'a negative root': {
    says: /root must be .*-1/,
    call: ({ data }) => ['broadcast', data, { root: -1 }],
  },
  'a fractional root': {
    says: /root must be .*0\.5/,
    call: ({ data }) => ['gather', data, { root: 0.5 }],
  },
  'a root as text': {
    says: /root must be .*"0"/,
    call: () => ['broadcastObject', 1, { root: '0' }],
  },
  'a short out': {
    says: /out must .*\b3\b/,
    call: ({ data }) => ['allreduce', data, { out: floats(3) }],
  },
  'an out too long for allgather': {
    says: /out must .*\b1001\b/,
    call: ({ data }) => ['allgather', data, { out: floats(1001) }],
  },
  'an out of another dtype': {
    says: /out must .*float32/i,
    call: ({ data }) => ['allreduce', data, { out: new Int32Array(data.length) }],
  },
  'an out that overlaps data': {
    says: /overlap/,
    call: ({ data, shifted }) => ['allreduce', data, { out: shifted }],
  },
  'an out that overlaps data in alltoall': {
    says: /overlap/,
    call: ({ data, shifted }) => ['alltoall', data, { out: shifted }],
  },
  'a list whose arrays overlap': {
    says: /overlap/,
    call: ({ data, shifted }) => ['allreduce', [data, floats(2), shifted]],
  },
  'a list with one array twice': {
    says: /overlap/,
    call: ({ data }) => ['allreduce', [data, data]],
  },
  'a list with a hole': {
    says: /TypedArray.*undefined/,
    call: ({ data }) => ['allreduce', [data, undefined]],
  },
  'a list with an out': {
    says: /\bout\b/,
    call: ({ data }) => ['allreduce', [data], { out: floats(data.length) }],
  },
  'a root with no source': {
    says: /source must/,
    call: ({ data, rank }) => ['scatter', data, { root: rank }],
  },
  'a short source': {
    says: /source must .*\b3\b/,
    call: ({ data, rank }) => ['scatter', data, { root: rank, source: floats(3) }],
  },
  'a length that reduceScatter cannot divide': {
    needs: 'peers',
    says: /multiple of/,
    call: ({ data }) => ['reduceScatter', data.subarray(1)],
  },
  'a length that alltoall cannot divide': {
    needs: 'peers',
    says: /multiple of/,
    call: ({ data }) => ['alltoall', data.subarray(1)],
  },
  'a negative count': {
    says: /counts\[\d+\] must be .*-4/,
    call: ({ data, size }) => ['allgather', data, { counts: fours(size, -4) }],
  },
  'a fractional count': {
    says: /counts\[\d+\] must be .*3\.5/,
    call: ({ data, size }) => ['reduceScatter', data, { counts: fours(size, 3.5) }],
  },
  'a count that is NaN': {
    says: /counts\[\d+\] must be .*NaN/,
    call: ({ data, size }) => ['alltoallv', data, { counts: fours(size, NaN) }],
  },
  'one count too many': {
    says: /counts\.length must be the job's size/,
    call: ({ data, size }) => ['reduceScatter', data, { counts: fours(size + 1, 0) }],
  },
  'counts that add up to more than data': {
    says: /counts add up to \d+, but data has \d+/,
    call: ({ data, size }) => ['alltoallv', data, { counts: fours(size, 5) }],
  },
  "a count that is not the rank's own length": {
    says: /counts\[\d+\] is 4, but this rank's data has 3/,
    call: ({ data, size }) => ['gather', data.subarray(0, 3), { counts: fours(size) }],
  },
  'an out that overlaps data in alltoallv': {
    says: /overlap/,
    call: ({ data, size }) => ['alltoallv', data, { counts: fours(size), out: data }],
  },
  "an allgather of a piece that is not in the rank's place": {
    says: /overlap/,
    call: ({ data, shifted, rank }) => [
      'allgather',
      shifted.subarray(4 * rank, 4 * rank + 4),
      { out: data },
    ],
  },
  "an uneven reduceScatter into a piece that is not in the rank's place": {
    says: /overlap/,
    call({ data, shifted, rank, size }) {
      const counts = fours(size, 3);
      const out = shifted.subarray(4 * rank, 4 * rank + counts[rank]);
      return ['reduceScatter', data.subarray(0, -1), { counts, out }];
    },
  },
  'a bitwise op on floats': {
    says: /'xor' needs integers.*float32/,
    call: ({ data }) => ['allreduce', data, { op: 'xor' }],
  },
  'a scan with avg': {
    says: /op must be .*scan.*"avg"/,
    call: ({ data }) => ['scan', data, { op: 'avg' }],
  },
  'a cyclic record': {
    says: /data\.inner\.outer is a record that contains itself/,
    call: ({ data }) => ['allreduce', cyclic(data)],
  },
  'a record of 33 levels': {
    says: /nested too deeply.*32 levels/,
    call: ({ data }) => ['broadcast', nested(33, data)],
  },
  'a record whose arrays overlap': {
    says: /a and b\.c of the record overlap/,
    call: ({ data, shifted }) => ['allreduce', { a: data, b: { c: shifted } }],
  },
  'a value that cannot be cloned': {
    says: /clone/,
    call: () => ['allgatherObject', { step() {} }],
  },
  'a fractional color': {
    says: /color must be .*0\.5/,
    call: () => ['split', { color: 0.5 }],
  },
  'freed card memory': {
    needs: 'cards',
    says: /freed/,
    call: ({ device }) => ['allreduce', freed(device)],
  },
  'an out that overlaps data on the card': {
    needs: 'cards',
    says: /overlap/,
    call: ({ device }) => ['allreduce', ...overlappingOnCard(device)],
  },
  'a send to a rank past the last': {
    message: true,
    says: /to must be .*0/,
    call: ({ data, size }) => ['send', data, { to: size }],
  },
  'a send to nobody': {
    message: true,
    says: /to must be .*undefined/,
    call: ({ data }) => ['send', data, {}],
  },
  'a receive from a negative rank': {
    message: true,
    says: /from must be .*-1/,
    call: ({ data }) => ['recv', data, { from: -1 }],
  },
};

/** The ranks in `culprits` make the bad call and the others a good one. Then all make another. */
export async function attempt(context, { title, culprits, sync }) {
  const { communicator, rank, size, failureOf } = context;
  const whole = Float32Array.from({ length: 4 * size + 1 }, (_, index) => index + 1);
  const before = whole.slice();
  const [data, shifted] = [whole.subarray(0, -1), whole.subarray(1)];
  const [method, ...args] = culprits.includes(rank)
    ? BAD_CALLS[title].call({ data, shifted, rank, size, device: communicator.device })
    : ['allreduce', data];

  // An async call must reject rather than throw, so it is made outside `failureOf`, where a throw
  // fails the test.
  const failure = await failureOf(
    sync && method !== 'split'
      ? () => communicator[`${method}Sync`](...args)
      : communicator[method](...args),
  );
  const next = await communicator.allreduce(rank + 1);
  assert.deepEqual(whole, before, 'a refused call wrote to its array');
  return { failure, next };
}
