// Before 20.8, Node mangles the names of abstract sockets. What follows depends on its libuv.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SLOW } from '../support/commands.js';
import { COLLECTIVES, execute } from '../support/processes.js';
import { condaClient, installPrefix } from '../support/programs.mjs';
import { expectedReports, REPORT, reportsIn } from './support.js';

function runOn(release: string) {
  const node = join(installPrefix(`node${release}`, [`nodejs=${release}`]) ?? '', 'bin/node');
  return execute([node, COLLECTIVES[1]!, 'run', '-n', '2', REPORT]);
}

test.runIf(condaClient())('a job runs where all names are one', { timeout: SLOW }, async () => {
  const { stdout, stderr } = await runOn('20.5');
  expect(reportsIn(stdout), stderr).toMatchObject(expectedReports(2, 'cpu'));
});

test.runIf(condaClient())(
  'a job says which Node it needs otherwise',
  { timeout: SLOW },
  async () => {
    const { status, stderr } = await runOn('20.6');
    expect({ status, stderr }).toEqual({
      status: 1,
      stderr: expect.stringContaining('Upgrade to 20.8'),
    });
  },
);
