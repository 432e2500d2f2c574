// `collectives run --inspect-rank`.
import { expect, test } from 'vitest';
import { REPORT, run } from '../launch/support.js';
import { debuggedProgram, debugRankOne, SHORT_LIMITS } from './inspect.js';
import { canMakeHosts, newHost } from './support.js';

test.skipIf(!canMakeHosts)('a debugger holds a rank past every timeout', async () => {
  const host = await newHost();
  const args = ['-n', '2', '--inspect-rank', '1', debuggedProgram('app.mjs')];
  const job = host.launch(args, SHORT_LIMITS);
  expect(await debugRankOne(host, job)).toBe(
    'paused in app.mjs\nbreakpoint in app.mjs on rank 1\n',
  );
  expect(job.stderr).toContain('ws://127.0.0.1:9229/');
});

test('a rank that the job lacks is a usage error', async () => {
  const { status, stderr } = await run(['-n', '2', '--inspect-rank', '2', REPORT]);
  expect(status).toBe(2);
  expect(stderr).toContain('--inspect-rank must be below the number of ranks, 2');
});
