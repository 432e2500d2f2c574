// Whole jobs under `collectives run`, with ranks that really join.
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { announcedPids, cluster, expectedReports, folderWith, REPORT } from './support.js';
import { program, reportsIn, run, sortedLines, startRun, until } from './support.js';

/** The inodes of a process's sockets. */
function socketsOf(pid: number): string[] {
  return readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return /^socket:\[(\d+)/.exec(readlinkSync(`/proc/${pid}/fd/${fd}`))?.[1] ?? [];
    } catch {
      // The descriptor was closed after it was listed.
      return [];
    }
  });
}

test('the ranks reduce together, and leave no file behind', async () => {
  const TMPDIR = folderWith();
  const { status, stdout, stderr } = await run(['-n', '3', REPORT], { env: { TMPDIR } });
  expect(reportsIn(stdout)).toMatchObject(expectedReports(3, 'cpu'));
  expect({ status, stderr, left: readdirSync(TMPDIR) }).toEqual({
    status: 0,
    stderr: '',
    left: [],
  });
});

test.each([
  ['bkcl', '--xpus'],
  ['hccl', '--hpus'],
] as const)('on %s, %s gives each rank its card', async (vendor, flag) => {
  const { stdout, stderr } = await run([flag, '5,2', REPORT], { env: simEnvironment(vendor) });
  expect(reportsIn(stdout), stderr).toMatchObject(expectedReports(2, vendor));
  expect(reportsIn(stdout).map(({ card }) => card)).toEqual([5, 2]);
});

test('two jobs at once never mix', async () => {
  // Each job has one rank that is early, and together those two would make a job.
  const app = program(`
    const value = Number(process.argv[2]);
    if (rank === value % 2) await sleep(500);
    console.log(await api.allreduce(value));`);
  const env = { MASTER_ADDR: '127.0.0.1', MASTER_PORT: '29500' };
  const jobs = await Promise.all(
    ['1', '100'].map((value) => run(['-n', '2', app, value], { env })),
  );
  expect(jobs.map(({ stdout }) => sortedLines(stdout))).toEqual([
    ['[0] 2', '[1] 2'],
    ['[0] 200', '[1] 200'],
  ]);
});

test('a job of one host opens no network port, not even while it waits for a rank', async () => {
  const app = program(`
    console.log('pid ' + process.pid);
    await (rank === 0 ? api.init() : sleep(300_000));`);
  const launcher = startRun(['-n', '2', app]);
  const pids = [launcher.pid, ...(await announcedPids(launcher, 2))];
  const heldIn = (table: string) => {
    const held = pids.flatMap(socketsOf);
    const rows = readFileSync(`/proc/net/${table}`, 'latin1').split('\n');
    const inodeColumn = table === 'unix' ? 6 : 9;
    return rows.filter((row) => held.includes(row.trim().split(/ +/)[inodeColumn] ?? ''));
  };
  await until(() => heldIn('unix').join().includes('@collectives-'));
  const tables = ['tcp', 'tcp6'].filter((table) => existsSync(`/proc/net/${table}`));
  expect(tables.flatMap(heldIn)).toEqual([]);
});

test('a rank that fails for want of another is not taken for the cause', async () => {
  const app = program(`
    const communicator = await api.init();
    await communicator.barrier();
    if (rank === 0) await communicator.barrier();
    await communicator.close();
    await sleep(300);
    process.exit(42);`);
  const { status, stderr } = await run(['-n', '2', app]);
  expect(stderr).toContain('ERR_PEER_LOST');
  expect(stderr).toContain('collectives: rank 1 failed first: it exited with status 42');
  expect(status).toBe(42);
});

test('a rank left over from an earlier attempt cannot join the next', async () => {
  const app = program(`
    import { spawn } from 'node:child_process';
    const waitFor = async (file) => { while (!fs.existsSync(file)) await sleep(10); };
    if (process.argv[2] === 'leftover') {
      setTimeout(() => process.exit(), 50_000).unref();
      await waitFor('listening');
      const result = await api.init({ joinTimeout: 500 }).then(() => 'joined', (error) => error.code);
      fs.writeFileSync('result', result);
    } else if (!fs.existsSync('started ' + rank)) {
      fs.writeFileSync('started ' + rank, '');
      if (rank === 0) await sleep(300_000);
      await waitFor('started 0');
      spawn(process.execPath, [process.argv[1], 'leftover'], { detached: true, stdio: 'ignore' });
      process.exit(1);
    } else {
      if (rank === 1) await waitFor('result');
      const sum = api.allreduce(1);
      fs.writeFileSync('listening', '');
      console.log(await sum);
    }`);
  const cwd = folderWith();
  const { status, stdout } = await run(['-n', '2', '--max-restarts', '1', app], { cwd });
  expect(readFileSync(join(cwd, 'result'), 'utf8')).toBe('ERR_RENDEZVOUS');
  expect(sortedLines(stdout)).toEqual(['[0] 2', '[1] 2']);
  expect(status).toBe(0);
});

async function startTwoHosts(app: string) {
  const startHost = await cluster(2);
  return [1, 0].map((host) =>
    startHost(host, ['--xpus', '0,1', app], simEnvironment('bkcl', { host })),
  );
}

test('two hosts of cards reduce together', async () => {
  const launchers = await startTwoHosts(REPORT);
  for (const launcher of launchers) expect((await launcher.exited).status, launcher.stderr).toBe(0);
  const reports = reportsIn(launchers.map(({ stdout }) => stdout).join(''));
  expect(reports).toMatchObject(expectedReports(4, 'bkcl'));
  expect(reports.map(({ localRank, localSize }) => `${localRank}/${localSize}`).join()).toBe(
    '0/2,1/2,0/2,1/2',
  );
});

test('both hosts name the rank that died, and not those that lost it', async () => {
  const app = program(`
    await api.barrier();
    if (rank === 3) process.kill(process.pid, 'SIGKILL');
    await api.barrier();`);
  for (const launcher of await startTwoHosts(app)) {
    expect((await launcher.exited).status, launcher.stderr).toBe(137);
    expect(launcher.stderr).toMatch(/rank 3 on host 1 .* failed first: it was killed by SIGKILL/);
  }
});

test('the last line names a stuck rank, and not one that timed out on it', async () => {
  const app = program(`
    const world = await api.init({ timeout: 500 });
    await (rank === 1 ? sleep(300_000) : world.barrier());`);
  const { status, stderr } = await run(['-n', '2', app]);
  expect(stderr).toMatch(/\ncollectives: rank 1 stalled the job: other ranks timed out.*\n$/);
  expect(status).toBe(1);
});
