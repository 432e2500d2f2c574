import { test } from 'vitest';
import { anyCase, forAll, uniformForms } from './arbitraries.js';
import { verifyCases, type Case } from './model.js';
import { CLASSES } from './reference.js';
import type { Part } from './suite.js';

const CALLS: Pick<Case, 'collective' | 'dtype' | 'op'>[] = [
  { collective: 'allreduce', dtype: 'float32', op: 'sum' },
  { collective: 'allreduce', dtype: 'float64', op: 'avg' },
  { collective: 'reduce', dtype: 'float32', op: 'max' },
  { collective: 'reduceScatter', dtype: 'float32', op: 'sum' },
  { collective: 'broadcast', dtype: 'uint8' },
  { collective: 'allgather', dtype: 'int16' },
  { collective: 'gather', dtype: 'uint8' },
  { collective: 'scatter', dtype: 'uint8' },
  { collective: 'alltoall', dtype: 'int16' },
];

/** Arrays of many pages and chunks: in each kind of memory on all ranks, then mixed. */
export const longArrays: Part = ({ subject, longBytes }) => {
  const { size } = subject;

  test.each(CALLS)('$collective of long $dtype arrays', async (given) => {
    const { collective, dtype } = given;
    const pieces = ['allreduce', 'reduce', 'broadcast'].includes(collective) ? 1 : size;
    const count = Math.floor(longBytes / CLASSES[dtype].BYTES_PER_ELEMENT / pieces) | 1;
    const root = ['reduce', 'broadcast', 'gather', 'scatter'].includes(collective)
      ? size - 1
      : undefined;

    for (const [seed, forms] of uniformForms(subject).entries()) {
      await verifyCases(subject, { ...given, root, count, seed, forms });
    }
    for (const length of [count, count >> 2, count >> 5]) {
      const mixed = anyCase(subject, { ...given, root, count: length });
      await forAll(mixed, { runs: 1, label: String(length) }, (one) => verifyCases(subject, one));
    }
  });
};
