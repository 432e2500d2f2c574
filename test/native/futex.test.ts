import { join } from 'node:path';
import { expect, test } from 'vitest';
import { outputOf, useFolder } from '../support/commands.js';

const program = join(useFolder(), 'futex');

test('a ringer that dies half-way leaves no sleeper deaf', async () => {
  const inputs = [
    'test/native/futex.cc',
    'build/Release/obj.target/collectives/native/util/futex.o',
  ];
  const flags = ['-std=c++17', '-pthread', '-Inative', '-Wl,--wrap=syscall'];
  await outputOf(['g++', ...flags, ...inputs, '-o', program]);
  expect(await outputOf([program])).toBe('woken\n');
});
