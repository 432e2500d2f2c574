// The reference judges everything else, so it is itself checked against known answers.
import { expect, test } from 'vitest';
import { decodeHalf, encodeHalf, reduce, tabulate } from './reference.js';
import { compare } from './verify.js';

test.each([
  ['float16', 0x3c00, 1],
  ['float16', 0xc100, -2.5],
  ['float16', 0x7bff, 65504],
  ['float16', 0x0001, 2 ** -24],
  ['float16', 0xfc00, -Infinity],
  ['bfloat16', 0x3f80, 1],
  ['bfloat16', 0x4049, 3.140625],
  ['bfloat16', 0x0001, 2 ** -133],
  ['bfloat16', 0x8000, -0],
] as const)('%s bits %i are %d', (dtype, bits, value) => {
  expect(decodeHalf(dtype, bits)).toBe(value);
  expect(encodeHalf(dtype, value)).toBe(bits);
});

test.each([
  ['float16', 0x7bff],
  ['bfloat16', 0x7f7f],
] as const)('%s rounds to nearest, and every tie to even', (dtype, largest) => {
  const wrong = [];
  for (let bits = 0; bits < largest; bits++) {
    const tie = (decodeHalf(dtype, bits) + decodeHalf(dtype, bits + 1)) / 2;
    const [below, at, above] = [1 - 1e-9, 1, 1 + 1e-9].map((by) => encodeHalf(dtype, tie * by));
    if (below !== bits || at !== bits + (bits % 2) || above !== bits + 1) wrong.push(bits);
  }
  expect(wrong).toEqual([]);
});

test.each([
  ['int8', 'sum', [127, 1], -128],
  ['uint32', 'prod', [2 ** 32 - 1, 2 ** 32 - 1], 1],
  ['uint64', 'max', [-1n, 1n], 2n ** 64n - 1n],
  ['float32', 'sum', [2 ** 24, 1, 1], 2 ** 24],
  ['float32', 'sum', [1, 1, 2 ** 24], 2 ** 24 + 2],
  ['float16', 'sum', [2048, 1, 1], 2050],
  ['float16', 'sum', [65504, 16], Infinity],
  ['float16', 'avg', [65504, 65504], 65504],
  ['float64', 'min', [0, -0], -0],
  ['float64', 'max', [Infinity, NaN, 1], NaN],
] as const)('%s %s of %o is %o', (dtype, op, values, result) => {
  const one = (value: number | bigint) => tabulate(dtype, 1, () => value);
  expect(reduce(dtype, op, values.map(one))).toEqual(one(result));
});

test('the comparison sees a sign of zero, a payload that was moved, and too large an error', () => {
  const reduced = { dtype: 'float32', anyNanPayload: true, values: Float32Array.of(0) } as const;
  expect(() => compare('x', Float32Array.of(-0), reduced)).toThrow('x[0] is -0');
  const moved = { dtype: 'float16', values: Uint16Array.of(0x7c01) } as const;
  expect(() => compare('x', Uint16Array.of(0x7e01), moved)).toThrow('x[0] is NaN');
  const loose = { ...reduced, tolerance: Float64Array.of(0.25) };
  expect(() => compare('x', Float32Array.of(0.5), loose)).toThrow('x[0] is 0.5');
  expect(() => compare('x', Float32Array.of(NaN), loose)).toThrow('x[0] is NaN');
});
