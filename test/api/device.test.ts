import type { Device } from 'node-collectives';
import { describe, expect, test } from 'vitest';
import { DTYPES } from '../conformance/reference.js';
import { noise } from '../conformance/values.js';
import { compare } from '../conformance/verify.js';
import { connectOne, connectPair, invalid, isPending } from './local.js';

const backend = 'mock';
const aDevice = async () => (await connectOne({ backend })).device!;

async function upload(device: Device, ...values: number[]) {
  const array = device.alloc('int32', values.length);
  await array.write(Int32Array.from(values));
  return array;
}

describe('a Device', () => {
  test('is the one that deviceIndex names, and is shared by its communicators', async () => {
    const first = await connectOne({ backend, deviceIndex: 3 });
    expect(first.device).toMatchObject({ index: 3, name: expect.stringMatching(/\w/) });
    expect((await connectOne({ backend, deviceIndex: 3 })).device).toBe(first.device);
    const child = await first.split({ color: 0 });
    expect(child.device).toBe(first.device);
    await child.close();
  });

  test('outlives its communicators while it has arrays', async () => {
    const communicator = await connectOne({ backend });
    const array = await upload(communicator.device!, 1, 2);
    await communicator.close();
    expect([...(await array.read())]).toEqual([1, 2]);
  });

  test('allocates without waiting behind a collective', async () => {
    const [first, second] = await connectPair({ backend });
    const waiting = first.barrier();
    expect([...(await (await upload(first.device!, 5)).read())]).toEqual([5]);
    await Promise.all([waiting, second.barrier()]);
  });

  test('reports memory that it cannot give, and stays usable', async () => {
    const device = await aDevice();
    expect(() => device.alloc('float64', 2 ** 45)).toThrow(
      expect.objectContaining({ code: 'ERR_OUT_OF_MEMORY' }),
    );
    expect(device.alloc('float64', 2).length).toBe(2);
  });

  test("wraps a framework's memory, and never frees it", async () => {
    const ranks = await connectPair({ backend });
    const sums = ranks.map(async (communicator) => {
      const owned = await upload(communicator.device!, 1, 2, 3, 4);
      const wrapped = communicator.device!.wrap(owned.pointer + 4n, 'int32', 2);
      await communicator.allreduce(wrapped);
      wrapped.free();
      await expect(wrapped.read()).rejects.toEqual(invalid('freed'));
      return [...(await owned.read())];
    });
    expect(await Promise.all(sums)).toEqual(Array(2).fill([1, 4, 6, 4]));
  });

  test.each([
    ['alloc', ['half', 1], /dtype must be .*"half"/],
    ['alloc', ['int8', -1], /length must be .*-1/],
    ['wrap', [4096, 'int8', 1], /pointer must be .*bigint.*4096/],
    ['wrap', [-1n, 'int8', 1], /pointer must be .*-1n/],
    ['wrap', [0n, 'int8', 1], /pointer must be .*0n/],
    ['wrap', [2n ** 64n, 'int8', 1], /pointer must be/],
    ['wrap', [4096n, 'int8', NaN], /length must be .*NaN/],
  ] as const)('refuses %s of %o', async (method, args, says) => {
    const device = await aDevice();
    expect(() => Reflect.apply(device[method], device, args)).toThrow(invalid(says));
  });
});

describe('a DeviceArray', () => {
  test.each(DTYPES)('of %s gives back the bits written to it', async (dtype) => {
    const device = await aDevice();
    for (const length of [0, 1, 1031]) {
      const [array, values] = [device.alloc(dtype, length), noise(dtype, length, 1)];
      expect(array).toMatchObject({ dtype, length, pointer: expect.any(BigInt) });
      await array.write(values);
      compare('a new array', await array.read(), { dtype, values });
      const out = noise(dtype, length, 2);
      expect(await array.read(out)).toBe(out);
      compare('out', out, { dtype, values });
    }
  });

  test('has subarrays that share its memory', async () => {
    const array = await upload(await aDevice(), 0, 1, 2, 3, 4, 5);
    const inner = array.subarray(1, 5).subarray(1, 3);
    expect(inner).toMatchObject({ dtype: 'int32', length: 2, pointer: array.pointer + 8n });
    await inner.write(Int32Array.of(20, 30));
    expect([...(await array.read())]).toEqual([0, 1, 20, 30, 4, 5]);
    expect([...(await array.subarray(4).read())]).toEqual([4, 5]);
  });

  test.each([
    ['write', [new Int32Array(3)], /\b2\b.*\b3\b/],
    ['write', [new Float32Array(2)], /int32/i],
    ['write', [[1, 2]], /Int32Array|TypedArray/],
    ['read', [new Int32Array(1)], /\b2\b.*\b1\b/],
  ] as const)('refuses %s of %o, and keeps its values', async (method, args, says) => {
    const array = await upload(await aDevice(), 7, 8);
    await expect(Reflect.apply(array[method], array, args)).rejects.toEqual(invalid(says));
    expect([...(await array.read())]).toEqual([7, 8]);
  });

  test('is refused once freed, and so are its subarrays; free is repeatable', async () => {
    const array = await upload(await aDevice(), 1, 2);
    const part = array.subarray(1);
    array.free();
    array.free();
    await expect(array.write(new Int32Array(2))).rejects.toEqual(invalid('freed'));
    await expect(part.read()).rejects.toEqual(invalid('freed'));
  });

  test('is refused by a communicator on another card, or on none', async () => {
    const array = await upload((await connectOne({ backend, deviceIndex: 1 })).device!, 1);
    for (const options of [{ backend, deviceIndex: 2 }, { backend: 'cpu' }] as const) {
      await expect((await connectOne(options)).allreduce(array)).rejects.toEqual(invalid('card'));
    }
  });

  test('is read, written and freed after earlier calls on its memory', async () => {
    const [first, second] = await connectPair({ backend });
    const array = await upload(first.device!, 1, 2);
    const reduced = first.allreduce(array.subarray(1));
    const read = array.read();
    const written = array.write(Int32Array.of(100, 200));
    const reducedAgain = first.allreduce(array);
    array.free();
    expect(await isPending(Promise.race([read, written]))).toBe(true);

    expect(await second.allreduce(Int32Array.of(10))).toEqual(Int32Array.of(12));
    expect(await second.allreduce(Int32Array.of(1, 1))).toEqual(Int32Array.of(101, 201));
    expect(await read).toEqual(Int32Array.of(1, 12));
    await Promise.all([reduced, written, reducedAgain]);
  });

  test('is read after earlier calls on any communicator', async () => {
    const parents = await connectPair({ backend });
    const children = await Promise.all(parents.map((parent) => parent.split({ color: 0 })));
    const array = await upload(parents[0].device!, 1, 2);
    const calls = [
      parents[0].allreduce(array.subarray(0, 1)),
      children[0]!.allreduce(array.subarray(1)),
    ];
    const read = array.read();
    await parents[1].allreduce(Int32Array.of(10));
    expect(await isPending(read)).toBe(true);
    await children[1]!.allreduce(Int32Array.of(20));
    expect(await read).toEqual(Int32Array.of(11, 22));
    await Promise.all([...calls, ...children.map((child) => child.close())]);
  });
});
