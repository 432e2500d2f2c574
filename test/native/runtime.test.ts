// Checks of native classes in situations that no call can be made to produce.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { outputOf, useFolder } from '../support/commands.js';

const folder = useFolder();

/** Links a program of this folder with some of the addon's own objects, and runs it. */
async function outputOfProgram(name: string, units: string[], ...flags: string[]) {
  const program = join(folder, name);
  const objects = units.map((unit) => `build/Release/obj.target/collectives/native/${unit}.o`);
  const compiler = ['g++', '-std=c++17', '-pthread', '-Inative', ...flags];
  await outputOf([...compiler, `test/native/${name}.cc`, ...objects, '-o', program]);
  return outputOf([program]);
}

test('a process that dies while it notifies a futex does not keep others from waking', async () => {
  expect(await outputOfProgram('futex', ['util/futex'], '-Wl,--wrap=syscall')).toBe('woken\n');
});

test('fibers that suspend inside catch blocks each keep their own exception', async () => {
  const output = await outputOfProgram('fiber', ['runtime/fiber', 'core/error']);
  expect(output).toBe('0 caught 0\n1 caught 1\n');
});
