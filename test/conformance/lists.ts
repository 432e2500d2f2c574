import fc from 'fast-check';
import type { DType, Op } from 'node-collectives';
import { test } from 'vitest';
import { anyCount, anyLocation, anySeed, forAll, forEachRank } from './arbitraries.js';
import { reduction, stepOf } from './model.js';
import { DTYPES, opsOf } from './reference.js';
import type { Part } from './suite.js';
import { verify, type Location, type Prediction, type Subject } from './verify.js';

interface Entry {
  dtype: DType;
  length: number;
  seed: number;
  locations: Location[];
}

function anyEntry(subject: Subject, dtypes: DType[], length = anyCount(subject)) {
  const locations = forEachRank(subject, anyLocation(subject));
  return fc.record({ dtype: fc.constantFrom(...dtypes), length, seed: anySeed, locations });
}

function verifyList(subject: Subject, op: Op, entries: Entry[], sync: boolean): Promise<void> {
  const reduced = entries.map((entry) => ({ ...entry, ...reduction(subject, { ...entry, op }) }));
  const written = Object.fromEntries(reduced.map(({ result }, index) => [index, result]));
  const byRank = subject.ranks.map((_, rank): Prediction[] => {
    const arrays = Object.fromEntries(
      reduced.map(({ dtype, inputs, locations }, index) => [
        index,
        { dtype, values: inputs[rank]!, ...locations[rank]! },
      ]),
    );
    const step = stepOf('allreduce', sync, { options: { op }, arrays, list: true });
    return [{ step, returned: 'data', written }];
  });
  return verify(subject, byRank);
}

/** A call's Uint16Arrays all hold the same dtype. */
const IN_UINT16: DType[] = ['uint16', 'float16', 'bfloat16'];

export const lists: Part = ({ subject, runs, longBytes }) => {
  test.each(opsOf('float32'))('a fused list of mixed dtypes and memories: %s', async (op) => {
    const usable = DTYPES.filter((dtype) => opsOf(dtype).includes(op));
    for (const narrow of usable.filter((dtype) => IN_UINT16.includes(dtype))) {
      const dtypes = usable.filter((dtype) => dtype === narrow || !IN_UINT16.includes(dtype));
      const entries = fc.array(anyEntry(subject, dtypes), { maxLength: 6 });
      const list = fc.tuple(anyEntry(subject, [narrow]), entries, fc.boolean());
      await forAll(list, { runs, label: narrow }, ([first, rest, sync]) =>
        verifyList(subject, op, [first, ...rest], sync),
      );
    }
  });

  test('a fused list of hundreds of arrays, with a long one among them', () => {
    const inHostMemory = { ...subject, memories: ['ordinary' as const] };
    const short = anyEntry(inHostMemory, ['float32', 'bfloat16', 'int8'], fc.nat(12));
    const many = fc.array(short, { minLength: 150, maxLength: 150 });
    const long = anyEntry(subject, ['float32'], fc.constant(longBytes >> 2));
    return forAll(fc.noShrink(fc.tuple(many, long, many)), { runs: 1 }, (parts) =>
      verifyList(subject, 'sum', parts.flat(), false),
    );
  });

  test('an empty list', () => verifyList(subject, 'sum', [], false));
};
