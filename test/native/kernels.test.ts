import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { KERNEL_OBJECTS, setsThatPass, useChecker } from './kernel-checker.js';

const checker = useChecker(['g++', '-O1'], KERNEL_OBJECTS);

test('every fold of every kernel set that this CPU has equals the scalar reference', async () => {
  const flags = new Set(readFileSync('/proc/cpuinfo', 'utf8').split(/\s+/));
  const hasAvx2 = flags.has('avx2') && flags.has('f16c');
  const expected = [hasAvx2 && flags.has('avx512bw') && 'avx512', hasAvx2 && 'avx2', 'baseline'];
  expect(await setsThatPass([checker])).toEqual(expected.filter(Boolean));
});
