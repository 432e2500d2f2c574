// The tests that run.mjs runs on a sanitized addon. They leave out those that measure time or
// memory, or limit the address space, since a sanitizer changes all three.
import { defineConfig } from 'vitest/config';
import ordinary from '../../../vitest.config.mjs';

const ALWAYS = [
  'test/native/addon/*.sanitized.ts',
  'test/faults/{batches,copies,in-flight}.test.ts',
];
/** These free arrays and end threads in the middle of calls, which matters most to ASan. */
const LIFETIMES = ['test/faults/node.test.ts'];
const SLOWER = [
  'test/api/{arrays,close,device}.test.ts',
  'test/faults/library.test.ts',
  'test/vendors/failing.test.ts',
];

function testsFor(mode: string) {
  if (mode === 'full') return [...ALWAYS, ...LIFETIMES, ...SLOWER];
  return process.env.COLLECTIVES_INTERNAL_SANITIZER === 'address'
    ? [...ALWAYS, ...LIFETIMES]
    : ALWAYS;
}

export default defineConfig((context) => ({
  test: {
    ...ordinary(context).test,
    include: testsFor(context.mode),
    // The Makefile already runs both sanitizers at once.
    maxWorkers: 1,
  },
}));
