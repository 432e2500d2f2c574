// The tests can fail: each mistake below, made in a copy of the package, turns them red.
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { execute, ROOT } from '../support/processes.js';

const TIMEOUT = 600_000;

const MUTANTS = [
  {
    name: 'hccl: min and max numbered as NCCL numbers them',
    file: 'hccl/synapse.h',
    from: /Min = 2(.*)Max = 3/s,
    to: 'Min = 3$1Max = 2',
    tests: ['variants', 'hccl.* .?1.21'],
  },
  {
    name: 'bkcl: min and max swapped',
    file: 'bkcl/collectives.cc',
    from: /sdk\.max(.*)sdk\.min/s,
    to: 'sdk.min$1sdk.max',
    tests: ['variants', 'bkcl.* .?p800'],
  },
  {
    name: 'hccl: no wait for a stream',
    file: 'hccl/device.cc',
    from: /if \(status == SynStatus::Busy\) return false;/,
    to: 'if (status == SynStatus::Busy) return true;',
    tests: ['paddle', 'hccl'],
  },
  {
    name: "bkcl: no wait for a collective's stream",
    file: 'bkcl/collectives.cc',
    from: / wait\(\);/,
    to: ' (void)wait;',
    tests: ['paddle', 'bkcl'],
  },
] as const;

let copy: string;

const inCopy = (...command: string[]) =>
  execute([process.execPath, ...command], { cwd: copy, deadline: TIMEOUT, env: { NO_COLOR: '1' } });

async function buildAndTest(file: string, pattern: string) {
  const build = await inCopy('scripts/build.mjs');
  expect(build.status, build.stderr).toBe(0);
  const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--bail=1'];
  return inCopy(...vitest, `test/vendors/${file}.test.ts`, '-t', pattern);
}

beforeAll(async () => {
  copy = mkdtempSync(join(tmpdir(), 'collectives-test-'));
  const configuration = ['package.json', 'package-lock.json', 'binding.gyp', 'tsconfig.json'];
  for (const name of [...configuration, 'vitest.config.mts', 'lib', 'native', 'scripts', 'test']) {
    cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  for (const { tests } of MUTANTS) {
    const { status, stdout, stderr } = await buildAndTest(tests[0], tests[1]);
    expect([status, stdout], stderr).toEqual([0, expect.stringMatching(/Tests +\d+ passed/)]);
  }
}, TIMEOUT);

afterAll(() => rmSync(copy, { recursive: true }));

test.for(MUTANTS)('$name', { timeout: TIMEOUT }, async ({ file, from, to, tests }) => {
  const path = join(copy, 'native/backends/ccl', file);
  const original = readFileSync(path, 'utf8');
  expect(original).toMatch(from);
  writeFileSync(path, original.replace(from, to));
  onTestFinished(() => writeFileSync(path, original));

  const { status, stderr } = await buildAndTest(tests[0], tests[1]);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/FAIL +test\/vendors/)]);
});
