import { expect, test } from 'vitest';
import type { Findings } from '../../dist/cli/selftest/checks.js';
import { COLLECTIVES, execute, ROOT, type Environment } from '../support/processes.js';

const selftest = (flags: string, env?: Environment) =>
  execute([...COLLECTIVES, 'selftest', ...flags.split(' ')], { env });

test('says which pairs a vendor reduces natively', async () => {
  const { status, stdout, stderr } = await selftest('--backend mock', {
    COLLECTIVES_INTERNAL_LIKE: 'hccl',
  });
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).toMatch(
    /^node-collectives \d.*\nBackend mock.*\n +Rank 0 on .*card 0.*\n +Rank 1/,
  );
  expect(stdout).toMatch(/^ +sum +prod +max +min +avg$/m);
  expect(stdout).toMatch(/^float32 +native +composed +native +native +composed$/m);
  expect(stdout).toMatch(/^int64( +composed){4} +-$/m);
  expect(stdout).toMatch(/^alltoall +ok$/m);
  expect(stdout).toMatch(/\nEvery result is right\.\n$/);
});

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

test.each([
  ['allreduce', 'max', /^int16 +native +native +wrong +native +-$/m, 2],
  ['allgather', '', /^int16( +native){4} +-$/m, 1],
])('one wrong bit from %s on one rank fails it', async (method, op, row, verdicts) => {
  const { status, stdout } = await selftest('--backend cpu', {
    CORRUPT: `${method} Int16Array`,
    NODE_OPTIONS: `--require "${ROOT}test/cli/corrupt.cjs"`,
  });
  expect(status).toBe(1);
  expect(stdout).toMatch(row);
  expect(stdout).toMatch(new RegExp(`^${method} +wrong$`, 'm'));
  expect(stdout.match(/  wrong/g)).toHaveLength(verdicts);
  expect(stdout).toContain(`${`${method} int16 ${op}`.trim()} on rank 1: 1 wrong`);
});
