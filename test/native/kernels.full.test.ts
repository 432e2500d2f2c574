// The kernels on CPUs that this machine is not. Needs Debian's qemu-user and g++-aarch64-linux-gnu.
import { describe, expect, test } from 'vitest';
import { outputOf, SLOW } from '../support/commands.js';
import { onPath } from '../support/programs.mjs';
import { KERNEL_OBJECTS, KERNEL_SOURCES, setsThatPass, useChecker } from './kernel-checker.js';

const ARM = 'aarch64-linux-gnu';

describe.runIf(onPath('qemu-aarch64') && onPath(`${ARM}-g++`))('Arm', { timeout: SLOW }, () => {
  const checker = useChecker([`${ARM}-g++`, '-O3', '-Werror', '-static'], KERNEL_SOURCES);

  test('every fold equals the scalar reference on an Armv8.0 CPU', async () => {
    const command = ['qemu-aarch64', '-cpu', 'cortex-a53', checker];
    expect(await setsThatPass(command)).toEqual(['baseline']);
  });

  test('the folds compute on whole vectors', async () => {
    const listing = await outputOf([`${ARM}-objdump`, '--disassemble', '--demangle', checker]);
    const folds = listing
      .split('\n\n')
      .filter((code) => /^\w+ <void collectives.*::reduce</.test(code));
    // Five ops on four floats, and on four widths a sum, a product, and two each of min and max.
    expect(folds).toHaveLength(5 * 4 + 4 * 6);
    const onVectors = /\t(f?add|f?mul|[su]max|[su]min|f?cm(gt|hi))\s+v\d+\.(16b|8h|4s|2d)/;
    const scalar = folds.filter((code) => !onVectors.test(code)).map((code) => code.split('\n')[0]);
    // NEON has no instruction that multiplies 64-bit integers.
    expect(scalar).toEqual([expect.stringMatching(/Plain<unsigned long>.*::Multiply/)]);
  });
});

describe.runIf(process.arch === 'x64' && onPath('qemu-x86_64'))('x86-64', { timeout: SLOW }, () => {
  const checker = useChecker(['g++', '-O1'], KERNEL_OBJECTS);

  test.each([
    ['Opteron_G1', ['baseline']],
    ['IvyBridge', ['baseline']],
    ['Haswell', ['avx2', 'baseline']],
  ])('%s runs the sets that it can, and no instruction of the others', async (cpu, sets) => {
    expect(await setsThatPass(['qemu-x86_64', '-cpu', cpu, checker])).toEqual(sets);
  });
});
