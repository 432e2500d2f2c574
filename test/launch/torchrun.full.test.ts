import { describe, expect, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { execute, freePort, type Environment } from '../support/processes.js';
import { installPrefix, pytorch } from '../support/programs.mjs';
import { expectedReports, REPORT, reportsIn } from './support.js';

const torch = pytorch(installPrefix);

async function torchrun(flags: string[], command: string[], env?: Environment): Promise<string> {
  const { status, stdout, stderr } = await execute(
    [torch!.torchrun, '--no-python', '--nproc-per-node', '2', ...flags, ...command],
    { env: { ...torch!.env, ...env } },
  );
  expect(status, stderr).toBe(0);
  return stdout;
}

async function master(): Promise<string[]> {
  return ['--master-addr', '127.0.0.1', '--master-port', String(await freePort())];
}

describe.skipIf(!torch)('under torchrun', () => {
  const node = [process.execPath, REPORT];

  test('one host joins, though the agent holds MASTER_PORT', async () => {
    const output = await torchrun(await master(), node);
    expect(reportsIn(output)).toMatchObject(expectedReports(2, 'cpu'));
  });

  test('a restarted job joins again', async () => {
    const script = '[ $TORCHELASTIC_RESTART_COUNT$RANK = 01 ] || exec "$@"; exit 1';
    const flags = [...(await master()), '--max-restarts', '1'];
    const output = await torchrun(flags, ['sh', '-c', script, 'sh', ...node]);
    expect(reportsIn(output)).toMatchObject(expectedReports(2, 'cpu'));
  });

  test('two hosts of cards join', async () => {
    const flags = [...(await master()), '--nnodes', '2'];
    const outputs = await Promise.all(
      [0, 1].map((host) =>
        torchrun([...flags, '--node-rank', String(host)], node, {
          ...simEnvironment('bkcl', { host }),
          COLLECTIVES_TOKEN: 'a test',
        }),
      ),
    );
    expect(reportsIn(outputs.join(''))).toMatchObject(expectedReports(4, 'bkcl'));
  });
});
