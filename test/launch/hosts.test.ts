// Several launchers on loopback, each standing for a host.
import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import { freePort, signal } from '../support/processes.js';
import { announcedPids, cluster, isRunning, run, sortedLines, startRun } from './support.js';

const WAIT = 'echo pid $$; exec sleep 300';

test('hosts of different sizes number their ranks in order of host', async () => {
  const startHost = await cluster(3);
  const show = ['sh', '-c', 'echo $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE'];
  const launchers = [2, 1, 0].map((host) => startHost(host, ['-n', `${3 - host}`, ...show]));
  for (const { exited } of launchers) expect((await exited).status).toBe(0);
  expect(launchers.map(({ stdout }) => sortedLines(stdout))).toEqual([
    ['[5] 6 0 1'],
    ['[3] 6 0 2', '[4] 6 1 2'],
    ['[0] 6 0 3', '[1] 6 1 3', '[2] 6 2 3'],
  ]);
});

test('with --ips, a host finds itself in the list', async () => {
  // Only the first address is ever connected to. The second is one that is reserved for
  // documentation.
  const flags = ['--ips', '127.0.0.1, 203.0.113.1', '--master_port', String(await freePort())];
  const env = { COLLECTIVES_TOKEN: 'a test' };
  const show = ['sh', '-c', 'echo $WORLD_SIZE $MASTER_ADDR'];
  const results = await Promise.all([
    run([...flags, ...show], { env }),
    run([...flags, '--node_rank', '1', ...show], { env }),
  ]);
  expect(results.map(({ stdout }) => stdout)).toEqual(['[0] 2 127.0.0.1\n', '[1] 2 127.0.0.1\n']);
});

test('a failure ends the job on every host, also one whose ranks are done', async () => {
  const startHost = await cluster(3);
  const script = `case $RANK in 0|1) ;; 5) exit 7;; *) ${WAIT};; esac`;
  const launchers = [0, 1, 2].map((host) => startHost(host, ['-n', '2', 'sh', '-c', script]));
  const pids = await announcedPids(launchers[1]!, 2);
  for (const launcher of launchers) {
    expect((await launcher.exited).status).toBe(7);
    expect(launcher.stderr).toContain(
      `rank 5 on host 2 (${hostname()}) failed first: it exited with status 7\n`,
    );
  }
  expect(pids.filter(isRunning)).toEqual([]);
});

test.each([
  [1, 'SIGTERM', 143, `the launcher on host 1 (${hostname()}) received SIGTERM`],
  [1, 'SIGKILL', 1, 'host 1 was lost'],
  [0, 'SIGKILL', 1, 'host 0 was lost'],
] as const)('launcher %i, sent %s, takes the others with it', async (victim, name, status, why) => {
  const startHost = await cluster(3);
  const launchers = [0, 1, 2].map((host) => startHost(host, ['sh', '-c', WAIT]));
  const pids = await Promise.all(launchers.map((launcher) => announcedPids(launcher, 1)));
  signal(launchers[victim]!.pid, name);
  for (const [host, launcher] of launchers.entries()) {
    if (host === victim) continue;
    expect((await launcher.exited).status).toBe(status);
    expect(launcher.stderr).toContain(why);
    expect(pids[host]!.filter(isRunning)).toEqual([]);
  }
});

test('a host that never comes is named with its ranks, and nothing starts', async () => {
  const startHost = await cluster(3);
  const args = ['-n', '8', 'echo', 'started'];
  // Host 0 would wait ten minutes, so it learns from the other that time is up.
  const launchers = [startHost(0, args), startHost(2, args, { COLLECTIVES_JOIN_TIMEOUT: '4000' })];
  for (const launcher of launchers) {
    expect((await launcher.exited).status).toBe(1);
    expect(launcher.stderr).toMatch(/host 1 did not join within 4000 ms.*lacks ranks 8-15\n/);
    expect(launcher.stdout).toBe('');
  }
  expect(launchers[1]!.stderr).toContain('is waiting for all 3 hosts at 127.0.0.1');
});

test('a launcher with another token is turned away, and the job waits for the right one', async () => {
  const startHost = await cluster(2);
  const first = startHost(0, ['true']);
  const stranger = startHost(1, ['echo', 'started'], { COLLECTIVES_TOKEN: 'another' });
  expect((await stranger.exited).status).toBe(1);
  expect(stranger).toMatchObject({ stdout: '', stderr: expect.stringContaining('another secret') });
  expect((await startHost(1, ['true']).exited).status).toBe(0);
  expect((await first.exited).status).toBe(0);
});

test('without a token, the line that sets one is shown', async () => {
  const args = ['--nnodes', '2', '--node-rank', '0', '--master-addr', '127.0.0.1', 'true'];
  const launcher = startRun(args, { COLLECTIVES_TOKEN: undefined });
  expect((await launcher.exited).status).toBe(1);
  expect(launcher.stderr).toContain('export COLLECTIVES_TOKEN=');
});

test('the first error lists all that the job lacks', async () => {
  const args = ['--nnodes', '2', '--backend', 'cpu', 'true'];
  const launcher = startRun(args, { COLLECTIVES_TOKEN: undefined });
  expect((await launcher.exited).status).toBe(2);
  expect(launcher.stderr).toMatch(/--master-addr.*--node-rank.*TOKEN=.*Use the gloo backend/s);
});

test.each(['OMPI_COMM_WORLD_RANK', 'PMI_RANK', 'PMIX_RANK'])(
  'a launcher that is one of several by %s warns that its job is separate',
  async (name) => {
    const env = { [name]: '1' };
    expect((await run(['true'], { env })).stderr).toMatch(`${name} says`);
    expect(await run(['--nnodes', '1', 'true'], { env })).toMatchObject({ status: 0, stderr: '' });
  },
);
