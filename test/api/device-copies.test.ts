// Copies from one array of a card to another, and `using` a card's array.
import { describe, expect, test } from 'vitest';
import { on, VENDORS } from '../faults/support.js';
import { useJob } from '../support/job.js';
import { connectOne, connectPair, invalid, isPending } from './local.js';

const backend = 'mock';

describe.each([backend, ...VENDORS] as const)('%s', (name) => {
  const job = useJob(1, () => on(name, {}, { env: { COLLECTIVES_INTERNAL_CHUNK_BYTES: '256' } }));

  test.each([0, 1, 1001])('write copies %i bytes between subarrays of a card', async (length) => {
    const start = Uint8Array.from({ length: 2 * length + 5 }, (_, index) => index % 251);
    const [seen] = await job.run(
      async ({ communicator }, { start, length }) => {
        const array = communicator.device!.alloc('uint8', start.length);
        void array.write(start);
        void array.subarray(length + 4, -1).write(array.subarray(1, length + 1));
        return array.read();
      },
      { start, length },
    );
    expect(seen).toEqual(start.copyWithin(length + 4, 1, length + 1));
  });
});

test('a copy waits for the call that writes its source, and a later write waits for it', async () => {
  const [first, second] = await connectPair({ backend });
  const [source, target] = [first.device!.alloc('int32', 2), first.device!.alloc('int32', 2)];
  await source.write(Int32Array.of(1, 2));
  const calls = [first.allreduce(source), target.write(source), source.write(Int32Array.of(7, 8))];
  source.free();
  expect(await isPending(calls[1]!)).toBe(true);
  await Promise.all([...calls, second.allreduce(Int32Array.of(10, 20))]);
  expect(await target.read()).toEqual(Int32Array.of(11, 22));
});

test('writing an array to itself changes nothing', async () => {
  const array = (await connectOne({ backend })).device!.alloc('int32', 2);
  await array.write(Int32Array.of(1, 2));
  await array.write(array.subarray());
  expect(await array.read()).toEqual(Int32Array.of(1, 2));
});

test('write refuses an array that does not fit, and writes nothing', async () => {
  const [{ device }, other] = await connectPair({ backend });
  const whole = device!.alloc('int32', 3);
  await whole.write(Int32Array.of(1, 2, 3));
  const freed = device!.alloc('int32', 2);
  freed.free();
  for (const [source, says] of [
    [device!.alloc('int32', 1), /int32\[2\].*int32\[1\]/],
    [device!.alloc('uint32', 2), /int32\[2\].*uint32\[2\]/],
    [other.device!.alloc('int32', 2), /card 0.*card 1/],
    [whole.subarray(1), /overlap/],
    [freed, /freed/],
  ] as const) {
    await expect(whole.subarray(0, 2).write(source as never)).rejects.toEqual(invalid(says));
  }
  expect(await whole.read()).toEqual(Int32Array.of(1, 2, 3));
});

test('Symbol.dispose frees an array after its pending calls, and may come twice', async () => {
  const array = (await connectOne({ backend })).device!.alloc('int32', 2);
  void array.write(Int32Array.of(1, 2));
  const read = array.read();
  array[Symbol.dispose]();
  array[Symbol.dispose]();
  expect(await read).toEqual(Int32Array.of(1, 2));
  await expect(array.read()).rejects.toEqual(invalid('freed'));
});
