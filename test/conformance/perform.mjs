// The part of the suite that runs inside each rank. It puts arrays in the memory that the test asks
// for, makes the calls, and reports what the arrays hold afterwards.
import assert from 'node:assert/strict';

const MARGIN_BYTE = 0xa5;

const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);
const isScalar = (value) => typeof value === 'number' || typeof value === 'bigint';
const isOnCard = (array) => !ArrayBuffer.isView(array) && !isScalar(array);
const arrayOf = (scalar) => (typeof scalar === 'number' ? Float64Array : BigInt64Array).of(scalar);
const isHalf = (dtype) => dtype.endsWith('float16');

function allocate(communicator, { dtype, values, memory }, length) {
  const { constructor, BYTES_PER_ELEMENT } = values;
  switch (memory) {
    case 'ordinary':
      return new constructor(length);
    case 'shared':
      return new constructor(new SharedArrayBuffer(length * BYTES_PER_ELEMENT));
    case 'alloc':
      return communicator.alloc(isHalf(dtype) ? 'uint16' : dtype, length);
    case 'card':
      return communicator.device.alloc(dtype, length);
  }
}

/** Puts the values in the memory asked for, between two margins that no call may write. */
async function place(communicator, placement) {
  const { values, margin } = placement;
  if (placement.memory === 'scalar') return { array: values[0], collect: () => values };
  const end = margin + values.length;
  const image = new values.constructor(end + margin);
  bytesOf(image).fill(MARGIN_BYTE);
  image.set(values, margin);

  const whole = allocate(communicator, placement, image.length);
  if (isOnCard(whole)) await whole.write(image);
  else whole.set(image);

  return {
    array: margin ? whole.subarray(margin, end) : whole,
    async collect() {
      const now = await collect(whole);
      assert.deepEqual(now.subarray(0, margin), image.subarray(0, margin), 'wrote before an array');
      assert.deepEqual(now.subarray(end), image.subarray(end), 'wrote past an array');
      return now.slice(margin, end);
    },
  };
}

async function collect(array) {
  if (!isOnCard(array)) return array;
  const values = await array.read();
  array.free();
  return values;
}

function recordOf(shape, given) {
  if (typeof shape === 'string') return given[shape];
  if (Array.isArray(shape)) return shape.map((role) => given[role]);
  return Object.fromEntries(Object.keys(shape).map((key) => [key, recordOf(shape[key], given)]));
}

/** Checks that a result has this shape and holds the given arrays, and returns its scalars. */
function scalarsIn(result, shape, given) {
  if (typeof shape !== 'string') {
    assert.deepEqual(Object.keys(result), Object.keys(shape));
    assert.equal(Array.isArray(result), Array.isArray(shape));
    return Object.keys(shape).flatMap((key) => scalarsIn(result[key], shape[key], given));
  }
  if (isScalar(given[shape])) return [[shape, arrayOf(result)]];
  assert.equal(result, given[shape], 'a resulting record holds the arrays that were given');
  return [];
}

function addressOf(array) {
  return isOnCard(array) ? [array.pointer] : [array.buffer, array.byteOffset];
}

async function prepare(communicator, step) {
  const { piece, record } = step;
  const [placed, given] = [{}, {}];
  for (const [role, placement] of Object.entries(step.arrays)) {
    placed[role] = await place(communicator, placement);
    given[role] = placed[role].array;
  }
  if (piece) given[piece.role] = given[piece.of].subarray(piece.begin, piece.end);
  const first = record ? recordOf(record, given) : step.list ? Object.values(given) : given.data;
  const options = { ...step.options };
  if (given.out || step.outIsData) options.out = given.out ?? given.data;
  if (given.source) options.source = given.source;

  async function identify(result) {
    if (result === undefined) return { returned: 'nothing' };
    if (isScalar(result)) return { returned: 'new', arrays: { new: arrayOf(result) } };
    if (result === first) return { returned: 'data' };
    if (result === options.out) return { returned: 'out' };
    if (record) {
      assert.deepEqual(first, recordOf(record, given), 'changed the record that was given');
      return { returned: 'new', arrays: Object.fromEntries(scalarsIn(result, record, given)) };
    }
    assert.equal(isOnCard(result), isOnCard(first), 'a new result lives where data does');
    assert.equal(result.dtype, first.dtype);
    return { returned: 'new', arrays: { new: await collect(result) } };
  }

  async function identifyArrived({ data, counts }) {
    if (!options.out) return { ...(await identify(data)), counts };
    const [ours, theirs] = [data, options.out].map(addressOf);
    assert(
      ours.every((part, index) => part === theirs[index]),
      'the result is the start of out',
    );
    assert.equal(
      data.length,
      counts.reduce((a, b) => a + b),
    );
    return { returned: 'out', counts };
  }

  return {
    call: () => communicator[step.method](first, options),
    async observe(result) {
      const seen = await (step.method.startsWith('alltoallv') ? identifyArrived : identify)(result);
      const arrays = { ...seen.arrays };
      for (const role in placed) arrays[role] ??= await placed[role].collect();
      if (piece) arrays[piece.role] = arrays[piece.of].slice(piece.begin, piece.end);
      return { ...seen, arrays };
    },
  };
}

/** Issues the steps in one synchronous run, on the communicator kept under `group` if any. */
export async function perform({ communicator, state }, { steps, group }) {
  const prepared = [];
  for (const step of steps) prepared.push(await prepare(state[group] ?? communicator, step));
  const results = await Promise.all(prepared.map(({ call }) => call()));
  return Promise.all(prepared.map(({ observe }, index) => observe(results[index])));
}
