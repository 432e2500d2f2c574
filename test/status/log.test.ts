// NODE_DEBUG=collectives, and the names of threads.
import { expect, test } from 'vitest';
import { cluster, folderWith, program, run } from '../launch/support.js';
import { execute } from '../support/processes.js';

const LOGGED = { NODE_DEBUG: 'collectives' };
/** Secrets are long runs of hexadecimal digits, and the tokens of links are in base64. */
const SECRET = /[\da-f]{24}|[\w+/]{43}=|[\w+/]{22}==/;

test('the log has each step of joining, and no secret of a job of two launchers', async () => {
  const token = 'swordfish';
  const app = program(`await api.init({ backend: 'mock' });`);
  const startHost = await cluster(2);
  const env = { ...LOGGED, COLLECTIVES_TOKEN: token };
  const hosts = [0, 1].map((host) => startHost(host, [app], env));
  for (const host of hosts) expect((await host.exited).status, host.stderr).toBe(0);
  const steps = [
    'starts to join a job of 2; launcher: collectives run',
    'waits for the rendezvous at 127.0.0.1:',
    'has met all ranks of job',
    'uses mock, because it was asked for',
    'takes card 0',
    'is linked to every other',
    'has joined',
  ];
  expect(hosts[0]!.stderr).toMatch(new RegExp(steps.map((it) => `: rank 0 ${it}`).join('[^]*')));
  const log = hosts.map(({ stderr }) => stderr).join('');
  expect(log).not.toContain(token);
  expect(log).not.toMatch(SECRET);
});

test('the log says why a join failed, with no id and no control character', async () => {
  const app = program(`const id = api.createId();
    const both = await Promise.all([0, 1].map((rank) => api.connect({ id, rank, size: 2 })));
    both[0].abort('two\\nlines\\x1b[2J');
    const signal = AbortSignal.abort('two\\nlines\\x1b[2J');
    await api.connect({ id, rank: 1, size: 2, signal }).catch(() => {});
    await api.connect({ id, rank: 1, size: 2, joinTimeout: 1 }).catch(() => {});`);
  const { stderr } = await execute([process.execPath, app], { env: LOGGED });
  expect(stderr).toContain('uses cpu, because there are no cards, and all ranks share a host');
  expect(stderr).toContain('rank 1 has failed to join, with ERR_RENDEZVOUS');
  expect(stderr).not.toMatch(SECRET);
  expect(stderr).toMatch(/^(COLLECTIVES \d+: [ -~]+\n)+$/);
});

test('every thread that we start has a name, and nothing is logged unasked', async () => {
  const app = program(`await fs.promises.stat('/');
    const before = fs.readdirSync('/proc/self/task');
    const comm = await api.init({ backend: 'mock' });
    await comm.device.alloc('float32', 8).read();
    await (await comm.split({ color: 0 })).barrier();
    const ours = fs.readdirSync('/proc/self/task').filter((id) => !before.includes(id));
    for (const id of ours) process.stdout.write(fs.readFileSync('/proc/self/task/' + id + '/comm'));`);
  const env = { COLLECTIVES_TRACE: folderWith() };
  const { stdout, stderr } = await run(['-n', '2', app], { env });
  expect(stderr).toBe('');
  const names = new Set(stdout.match(/(?<=\] ).*/g));
  const jobs = ['calls', 'copies', 'mesh', 'status', 'trace', 'watchdog'];
  expect([...names].sort()).toEqual(jobs.map((job) => `coll-${job}`));
});
