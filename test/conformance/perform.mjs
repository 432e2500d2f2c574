// The part of the suite that runs inside each rank. It puts arrays in the memory that the test asks
// for, makes the calls, and reports what the arrays hold afterwards.
import assert from 'node:assert/strict';

const MARGIN_BYTE = 0xa5;

const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);
const isOnCard = (array) => !ArrayBuffer.isView(array);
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

async function prepare(communicator, step) {
  const placed = {};
  for (const [role, placement] of Object.entries(step.arrays)) {
    placed[role] = await place(communicator, placement);
  }
  const { data, out, source } = placed;
  const first = step.list ? Object.values(placed).map(({ array }) => array) : data.array;
  const options = { ...step.options };
  if (out || step.outIsData) options.out = (out ?? data).array;
  if (source) options.source = source.array;

  return {
    call: () => communicator[step.method](first, options),
    async observe(result) {
      const arrays = {};
      let returned = 'new';
      if (result === undefined) returned = 'nothing';
      else if (result === first) returned = 'data';
      else if (result === options.out) returned = 'out';
      else {
        assert.equal(isOnCard(result), isOnCard(first), 'a new result lives where data does');
        assert.equal(result.dtype, first.dtype);
        arrays.new = await collect(result);
      }
      for (const role in placed) arrays[role] = await placed[role].collect();
      return { returned, arrays };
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
