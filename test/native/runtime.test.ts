// Checks of native classes in situations that no call can be made to produce.
import { expect, test } from 'vitest';
import { usePrograms } from './programs.js';

const outputOfProgram = usePrograms();

test('a process that dies while it notifies a futex does not keep others from waking', async () => {
  expect(await outputOfProgram('futex', ['util/futex'], '-Wl,--wrap=syscall')).toBe('woken\n');
});

test('fibers that suspend inside catch blocks each keep their own exception', async () => {
  const output = await outputOfProgram('fiber', ['runtime/fiber', 'core/error']);
  expect(output).toBe('0 caught 0\n1 caught 1\n');
});
