// Pre-emption: the signals that warn of it, and the grace period.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { COLLECTIVES, ROOT, signal } from '../support/processes.js';
import { announcedPids, cluster, folderWith, isRunning, sortedLines } from './support.js';
import { startForTest, startRun, until } from './support.js';

const NODE = process.execPath;
/** If a debugger does start, it takes a free port of loopback. */
const ANY_PORT = { NODE_OPTIONS: '--inspect-port=0' };

describe('SIGUSR1 and SIGUSR2', () => {
  // Rank 0 listens, rank 1 does not, and both end when they are told to.
  const files = {
    'app.js': `
      if (process.argv[2] === 'imports') require(${JSON.stringify(ROOT)});
      if (process.env.RANK === '0') {
        for (const name of ['SIGUSR1', 'SIGUSR2']) process.on(name, () => console.log(name));
      }
      process.on('SIGTERM', () => {
        console.log('debugger', require('node:inspector').url());
        process.exit();
      });
      setInterval(() => {}, 1000);
      console.log('pid ' + process.pid);`,
    'wrapper.js': `require('node:child_process').spawn('${NODE}', ['app.js', 'imports'], { stdio: 'inherit' });`,
  };

  test.each([
    ['a Node program', ['app.js']],
    ['a shell', ['sh', '-c', `'${NODE}' app.js imports; true`]],
    ['bash with an EXIT trap', ['bash', '-c', `trap true EXIT; '${NODE}' app.js imports; true`]],
    ['a wrapper in Node', [NODE, 'wrapper.js']],
  ])('reach the ranks of %s, and the job goes on with no debugger', async (_kind, program) => {
    const launcher = startRun(['-n', '2', ...program], ANY_PORT, folderWith(files));
    await announcedPids(launcher, 2);
    for (const name of ['SIGUSR1', 'SIGUSR2'] as const) {
      signal(launcher.pid, name);
      await until(() => launcher.stdout.includes(name));
    }
    // This is longer than the launcher takes to report a rank that a signal has killed.
    await sleep(400);
    signal(launcher.pid, 'SIGTERM');
    await launcher.exited;
    expect(launcher.stderr).toBe('collectives: the launcher received SIGTERM\n');
    expect(sortedLines(launcher.stdout).filter((line) => !line.includes('pid'))).toEqual([
      '[0] SIGUSR1',
      '[0] SIGUSR2',
      '[0] debugger undefined',
      '[1] debugger undefined',
    ]);
  });

  test("reach a shell's trap, and a rank without one is counted", async () => {
    const script = '[ $RANK = 0 ] && trap "echo heard" USR1; echo pid $$; sleep 300 & wait; wait';
    const launcher = startRun(['-n', '2', 'sh', '-c', script], ANY_PORT);
    const pids = await announcedPids(launcher, 2);
    signal(launcher.pid, 'SIGUSR1');
    await until(() => launcher.stdout.includes('[0] heard') && launcher.stderr);
    expect(launcher.stderr).toMatch(/^collectives: SIGUSR1 was not passed on to 1 of 2 ranks.*\n$/);
    expect(pids.filter(isRunning)).toEqual(pids);
  });

  test('do not harm a launcher that waits for other hosts', async () => {
    const launcher = (await cluster(2))(0, ['true'], ANY_PORT);
    // The launcher starts its one child, the shell that guards the ranks, before it waits.
    await until(() => readFileSync(`/proc/${launcher.pid}/task/${launcher.pid}/children`, 'utf8'));
    for (const name of ['SIGUSR1', 'SIGUSR2'] as const) {
      signal(launcher.pid, name);
      await until(() => launcher.stderr.includes(`${name} was not passed on, since no rank`));
    }
    expect(launcher.stderr).not.toContain('Debugger');
  });

  test('a port that the signal opened while Node was starting is closed', async () => {
    const cwd = folderWith({
      'early.js': `
        const { url } = require('node:inspector');
        process.kill(process.pid, 'SIGUSR1');
        while (!url());
        process.on('exit', () => console.log('debugger', url()));`,
    });
    const command = [NODE, '-r', './early.js', COLLECTIVES[1]!, 'run', 'true'];
    const launcher = startForTest(command, ANY_PORT, cwd);
    await launcher.exited;
    expect(launcher.stdout).toBe('debugger undefined\n');
  });
});

test('--grace holds on every host, whichever launcher was signalled', async () => {
  const startHost = await cluster(2);
  const deaf = ['--grace', '0.3s', 'sh', '-c', "trap '' TERM; echo pid $$; sleep 300"];
  const launchers = [0, 1].map((host) => startHost(host, deaf));
  for (const launcher of launchers) await announcedPids(launcher, 1);
  signal(launchers[1]!.pid, 'SIGTERM');
  for (const launcher of launchers) {
    await launcher.exited;
    expect(launcher.stderr).toContain('killing what is still running 0.3 s after SIGTERM');
  }
});
