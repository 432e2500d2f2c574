import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { outputOf, SLOW, useFolder } from '../support/commands.js';
import { ROOT } from '../support/processes.js';

const MAKE = ['make', '-rs', '-j2', '-f', 'test/native/Makefile'];

test('every backend is clean under each sanitizer', { timeout: SLOW }, async () => {
  expect((await outputOf(MAKE)).match(/ passed$/gm)).toHaveLength(8);
});

describe('ThreadSanitizer sees a weakened ordering', { timeout: SLOW }, () => {
  const folder = useFolder();
  const run = () =>
    outputOf([...MAKE, `NATIVE=${folder}/native`, `OUT=${folder}/out`, 'BACKENDS=cpu', 'thread']);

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
