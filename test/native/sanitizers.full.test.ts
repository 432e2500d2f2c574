import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { outputOf, SLOW, useFolder } from '../support/commands.js';
import { ROOT } from '../support/processes.js';
import { MUTATIONS } from './addon/mutations.js';

const MAKE = ['make', '-rs', '-j2', '-f', 'test/native/Makefile'];

test('every backend is clean under each sanitizer', { timeout: SLOW }, async () => {
  expect((await outputOf(MAKE)).match(/ passed$/gm)).toHaveLength(8);
});

test.for(['address', 'thread'])(
  'the slower tests are clean on the addon with the %s sanitizer',
  { timeout: SLOW },
  async (sanitizer) => {
    await outputOf([...MAKE, 'VITEST_ARGS=--mode full', `addon-${sanitizer}`]);
  },
);

describe.for(['address', 'thread'] as const)('under Node, the %s sanitizer', (sanitizer) => {
  const folder = useFolder();
  const addon = (out: string) => `${out}/${sanitizer}/build/Release/collectives.node`;

  // One build holds all the mutations, since each test reaches only its own.
  beforeAll(async () => {
    await outputOf([...MAKE, addon('out/sanitizers')]);
    // With their times kept, only the units that are mutated are compiled again.
    const options = { recursive: true, preserveTimestamps: true };
    cpSync(join(ROOT, 'native'), join(folder, 'native'), options);
    cpSync(join(ROOT, 'out/sanitizers', sanitizer), join(folder, sanitizer), options);
    for (const { file, from, to } of MUTATIONS[sanitizer]) {
      const path = join(folder, 'native', file);
      const source = readFileSync(path, 'utf8');
      expect(source).toContain(from);
      writeFileSync(path, `#include <thread>\n${source.replace(from, to)}`);
    }
    await outputOf([...MAKE, `NATIVE=${folder}/native`, `OUT=${folder}`, addon(folder)]);
  }, SLOW);

  test.for(MUTATIONS[sanitizer])('sees $fault in $file', { timeout: SLOW }, async (mutation) => {
    const [file, name] = mutation.reachedBy;
    const variables = [`NATIVE=${folder}/native`, `OUT=${folder}`];
    const command = [...MAKE, ...variables, `VITEST_ARGS=${file} -t '${name}'`];
    await expect(outputOf([...command, `addon-${sanitizer}`])).rejects.toThrow(mutation.report);
  });
});

describe('ThreadSanitizer sees a weakened ordering', { timeout: SLOW }, () => {
  const folder = useFolder();
  const run = () =>
    outputOf([
      ...MAKE,
      `NATIVE=${folder}/native`,
      `OUT=${folder}/out`,
      'BACKENDS=cpu',
      'ranks-thread',
    ]);

  beforeAll(async () => {
    cpSync(join(ROOT, 'native'), join(folder, 'native'), { recursive: true });
    expect(await run()).toContain('cpu passed');
  }, SLOW);

  test.each([
    ['backends/cpu/segment.h', 'memory_order_release'],
    ['backends/cpu/segment.h', 'memory_order_acquire'],
    ['backends/cpu/engine.cc', 'memory_order_release'],
    ['backends/cpu/p2p.cc', 'memory_order_release'],
  ])('in %s, with relaxed for %s', async (name, order) => {
    const file = join(folder, 'native', name);
    const source = readFileSync(file, 'utf8');
    expect(source).toContain(order);
    onTestFinished(() => writeFileSync(file, source));
    writeFileSync(file, source.replaceAll(order, 'memory_order_relaxed'));
    await expect(run()).rejects.toThrow('ThreadSanitizer: data race');
  });
});
