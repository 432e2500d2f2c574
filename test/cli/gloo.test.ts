// The commands know the gloo backend, and say how to get it where the addon lacks it.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hasGloo } from '../support/gloo.js';
import { COLLECTIVES, execute, ROOT } from '../support/processes.js';

const collectives = (words: string, env = {}) =>
  execute([...COLLECTIVES, ...words.split(' ')], { env });

describe.skipIf(!hasGloo)('with Gloo', () => {
  test('doctor gives its version, and says when auto picks it', async () => {
    const { status, stdout } = await collectives('doctor --backend gloo');
    expect(stdout).toMatch(/^gloo +available, with \S/m);
    expect(stdout).toMatch(/^auto +picks cpu.* several hosts gloo \(mpi under mpirun\)$/m);
    expect(status).toBe(0);
  });

  test('selftest passes on one host', async () => {
    const { stdout, stderr } = await collectives('selftest --backend gloo --json');
    expect(stdout, stderr).not.toBe('');
    expect(JSON.parse(stdout)).toMatchObject({ backend: 'gloo', ok: true });
  });

  test('bench runs on it', async () => {
    const { status, stdout } = await collectives('bench --backend gloo -b 1K -e 1K --iters 2');
    expect(stdout).toMatch(/^# 2 ranks on gloo/);
    expect(status).toBe(0);
  });
});

test.each([
  ['doctor --backend gloo', /^gloo +unavailable: .*COLLECTIVES_GLOO_SOURCE/m],
  ['selftest --backend gloo -n 1', /COLLECTIVES_GLOO_SOURCE/],
  ['run --nnodes 2 --node-rank 0 --master-addr 127.0.0.1 true', /TOKEN=.*COLLECTIVES_GLOO_SOURCE/s],
])('without Gloo, "%s" gives the fix', async (words, message) => {
  const NODE_OPTIONS = `--require ${JSON.stringify(join(ROOT, 'test/cli/without-gloo.cjs'))}`;
  const { status, stdout, stderr } = await collectives(words, { NODE_OPTIONS });
  expect(stdout + stderr).toMatch(message);
  expect(status).toBe(1);
});
