// Builds kernels.cc, which checks every kernel set that its CPU can run and prints their names.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll } from 'vitest';
import { outputOf, SLOW, useFolder } from '../support/commands.js';
import { ROOT } from '../support/processes.js';

export const KERNEL_SOURCES = readFileSync(join(ROOT, 'native/sources.txt'), 'utf8')
  .split('\n')
  .filter((file) => /^native\/(kernels\/|core\/error\.cc)/.test(file));

/** The very objects that are in the addon. */
export const KERNEL_OBJECTS = KERNEL_SOURCES.map((file) =>
  join('build/Release/obj.target/collectives', file.replace(/\.cc$/, '.o')),
);

/** The path of the program, which is built before the tests of this file or `describe`. */
export function useChecker(compiler: string[], kernels: string[]): string {
  const checker = join(useFolder(), 'kernels');
  const flags = ['-std=c++17', '-ffp-contract=off', '-Wall', '-Wextra', '-Inative'];
  const command = [...compiler, ...flags, 'test/native/kernels.cc', ...kernels, '-o', checker];
  beforeAll(() => outputOf(command).then(() => {}), SLOW);
  return checker;
}

export async function setsThatPass(command: string[]): Promise<string[]> {
  return (await outputOf(command)).trim().split('\n');
}
