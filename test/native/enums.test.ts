// TypeScript and C++ each list the values that cross between them as numbers.
import { expect, test } from 'vitest';
import { addon } from '../../dist/addon/index.js';
import {
  BLOCKING,
  CollectiveType,
  HAS_PENDING_CALLS,
  IN_PLACE,
  MAX_RANKS,
  packArgs,
} from '../../dist/addon/packed-args.js';
import { dtypeCode, DTYPES, isFloat, opCode, OPS, sizeOf } from '../../dist/common/dtypes.js';
import { ERROR_CODES } from '../../dist/common/errors.js';
import { BACKENDS } from '../../dist/common/options.js';

const native = addon().enums();
const TYPES = Object.values(CollectiveType).filter((type) => typeof type === 'number');

function byCode<Value>(values: readonly Value[], codeOf: (value: Value) => number): Value[] {
  const list: Value[] = [];
  for (const value of values) list[codeOf(value)] = value;
  return list;
}

test('the dtypes have the same numbers and properties on both sides', () => {
  const rows = byCode(DTYPES, dtypeCode).map((name) => ({
    name,
    bytes: sizeOf(name),
    isFloat: isFloat(name),
  }));
  expect(native.dtypes).toEqual(rows);
});

test('the ops, kinds of call and error codes have the same numbers on both sides', () => {
  expect(native.ops).toEqual(byCode(OPS, opCode));
  expect(native.collectiveTypes).toEqual(byCode(TYPES, Number).map((type) => CollectiveType[type]));
  expect(native.errorCodes).toEqual(ERROR_CODES);
});

test('both registries have the same backends', () => {
  expect(new Set(native.backends)).toEqual(new Set(BACKENDS));
});

test('the addon takes no unknown name for another backend', () => {
  const spec = {
    libraries: [],
    deviceNumber: 0,
    cardKey: '',
    rank: 0,
    hosts: [0],
    check: true,
    timeout: 1000,
  };
  const create = (choice: object) => () =>
    addon().create({ ...spec, reproducible: false, ...choice } as never);
  expect(create({ backend: 'hcl' })).toThrow("no backend named 'hcl'");
  expect(create({ backend: 'mock', libraries: ['hcl'] })).toThrow("cannot be like 'hcl'");
});

test('every packed field arrives, whatever the others hold', () => {
  const flags = { blocking: BLOCKING, hasPendingCalls: HAS_PENDING_CALLS, inPlace: IN_PLACE };
  const noFlags = { blocking: false, hasPendingCalls: false, inPlace: false };
  const cases = TYPES.flatMap((type) =>
    OPS.flatMap((op) => DTYPES.map((dtype) => ({ type, op, dtype }))),
  );
  for (const { type, op, dtype } of cases) {
    for (const root of [0, MAX_RANKS - 1]) {
      const packed = packArgs(type, op, dtype, root);
      const fields = { type: CollectiveType[type], op, dtype, root, ...noFlags };
      expect(addon().unpackArgs(packed)).toEqual(fields);
      for (const [name, bit] of Object.entries(flags)) {
        expect(addon().unpackArgs(packed | bit)).toEqual({ ...fields, [name]: true });
      }
    }
  }
});
