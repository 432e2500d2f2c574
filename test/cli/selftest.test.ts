import { expect, test } from 'vitest';
import type { Findings } from '../../dist/cli/selftest/checks.js';
import { simEnvironment } from '../sim/index.mjs';
import { COLLECTIVES, execute, ROOT, type Environment } from '../support/processes.js';

/** The stand-in and the bridge may have to be compiled first. */
const SLOW = 150_000;

const selftest = (flags: string, env?: Environment) =>
  execute([...COLLECTIVES, 'selftest', ...flags.split(' ')], { env });

test(
  'takes every card, and says which pairs are native, composed and distrusted',
  async () => {
    const env = simEnvironment('bkcl', { variant: 'wrong-product', cards: 2 });
    const { status, stdout } = await execute([...COLLECTIVES, 'selftest'], { env, deadline: SLOW });
    expect(status).toBe(0);
    expect(stdout).toMatch(/^node-collectives \d.*\nBackend bkcl: .*\d.*\n.*card 0.*\n.*card 1/);
    expect(stdout).toMatch(/^ +sum +prod +max +min +avg$/m);
    expect(stdout).toMatch(/^int32 +native +composed\* +native +native +-$/m);
    expect(stdout).toMatch(/^float64( +composed){5}$/m);
    expect(stdout).toMatch(/^alltoall +ok$/m);
    expect(stdout).toMatch(/\nEvery result is right\.\n$/);
  },
  2 * SLOW,
);

test('--json lists every pair and collective', async () => {
  const { status, stdout } = await selftest('--backend cpu -n 3 --json');
  const report: Findings = JSON.parse(stdout);
  expect(status).toBe(0);
  expect(report).toMatchObject({
    ok: true,
    backend: 'cpu',
    node: process.versions.node,
    failures: [],
  });
  expect(report).toHaveProperty('ranks.length', 3);
  expect(report.reductions.map(({ verdict }) => verdict)).toEqual(Array(12 * 4 + 4).fill('native'));
  expect(report.collectives.map(({ verdict }) => verdict)).toEqual(Array(15).fill('ok'));
});

const MAX_IS_WRONG = /^int16 +native +native +wrong +native +-$/m;

test.each([
  ['allreduce', 'result', 'max', MAX_IS_WRONG, 2],
  ['allgather', 'result', '', /^int16( +native){4} +-$/m, 1],
  ['reduce', 'input', 'max', MAX_IS_WRONG, 2],
])("one wrong bit in %s's %s on one rank fails it", async (method, target, op, row, verdicts) => {
  const { status, stdout } = await selftest('--backend cpu', {
    CORRUPT: `${method} Int16Array ${target}`,
    NODE_OPTIONS: `--require "${ROOT}test/cli/corrupt.cjs"`,
  });
  expect(status).toBe(1);
  expect(stdout).toMatch(row);
  expect(stdout).toMatch(new RegExp(`^${method} +wrong$`, 'm'));
  expect(stdout.match(/ {2}wrong/g)).toHaveLength(verdicts);
  expect(stdout).toContain(`${`${method} int16 ${op}`.trim()} on rank 1: 1 wrong`);
});
