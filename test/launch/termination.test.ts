// How a job of one host ends: by a rank's failure, by a signal, or by itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { statusOf } from '../../dist/common/system.js';
import { signal } from '../support/processes.js';
import { announcedPids, folderWith, isRunning, run, startRun, until } from './support.js';

/** A shell whose child is the real rank. */
const THROUGH_SHELL = ['sh', '-c', 'sh -c "echo pid \\$\\$; exec sleep 300"; true'];
const IGNORES_SIGNALS = ['sh', '-c', `trap '' INT TERM; ${THROUGH_SHELL[2]}`];

test.each([
  ['exit 3', 3, 'exited with status 3'],
  ['kill -SEGV $$', 139, 'was killed by SIGSEGV'],
])('"%s" on one rank stops the others', async (failure, status, how) => {
  const script = `ulimit -c 0; echo pid $$; if [ $RANK = 1 ]; then ${failure}; fi; exec sleep 300`;
  const launcher = startRun(['-n', '3', 'sh', '-c', script]);
  const pids = await announcedPids(launcher, 3);
  expect((await launcher.exited).status).toBe(status);
  expect(launcher.stderr).toBe(`collectives: rank 1 failed first: it ${how}\n`);
  expect(pids.filter(isRunning)).toEqual([]);
});

test('the first rank to fail is named with its error, though it is the last to exit', async () => {
  const cwd = folderWith({
    'app.js': `
      const { existsSync, writeFileSync } = require('node:fs');
      if (process.env.RANK === '0') setInterval(() => existsSync('failing') && process.exit(9), 5);
      else {
        process.on('exit', () => {
          writeFileSync('failing', '');
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 800);
        });
        throw new RangeError('no such epoch:\\nand more');
      }`,
  });
  const { status, stderr } = await run(['-n', '2', 'app.js'], { cwd });
  expect(stderr).toContain('[1] and more\n');
  expect(stderr).toMatch(
    /\ncollectives: rank 1 failed first: it exited with status 1 after RangeError: no such epoch\n$/,
  );
  expect(status).toBe(1);
});

test("a rank's own children do not speak for it", async () => {
  const cwd = folderWith({
    'app.js': `
      if (process.send) throw new Error('only a helper');
      require('node:child_process').fork(__filename, { silent: true }).on('message', console.log);`,
  });
  expect(await run(['app.js'], { cwd })).toMatchObject({ status: 0, stdout: '', stderr: '' });
});

test('a script saved on Windows is reported as such', async () => {
  const cwd = folderWith({ 'job.sh': '#!/bin/sh\r\necho hello\r\n' });
  const { status, stderr } = await run(['-n', '2', 'job.sh'], { cwd });
  expect(stderr).toMatch(/rank 0 failed first: it could not be started.*carriage return/);
  expect(status).toBe(126);
});

test.each(['SIGINT', 'SIGTERM', 'SIGHUP'] as const)(
  '%s ends ranks that a shell started, and then the launcher',
  async (name) => {
    const launcher = startRun(['-n', '2', '--max-restarts', '3', ...THROUGH_SHELL]);
    const pids = await announcedPids(launcher, 2);
    signal(launcher.pid, name);
    expect((await launcher.exited).signal).toBe(name);
    expect(pids.filter(isRunning)).toEqual([]);
    expect(launcher.stderr).toContain(`collectives: the launcher received ${name}\n`);
    expect(launcher.stderr).not.toContain('restart');
  },
);

test('a rank has time to save its work, even if it was stopped', async () => {
  const cwd = folderWith({
    'app.js': `
      const working = setInterval(() => {}, 1000);
      process.on('SIGTERM', () => setTimeout(() => (console.log('saved'), clearInterval(working)), 200));
      console.log('pid ' + process.pid);`,
  });
  const launcher = startRun(['sh', '-c', '"$0" app.js; true', process.execPath], {}, cwd);
  const [pid = NaN] = await announcedPids(launcher, 1);
  signal(pid, 'SIGSTOP');
  signal(launcher.pid, 'SIGTERM');
  await launcher.exited;
  expect(launcher.stdout).toContain('[0] saved\n');
});

test('in the end, ranks that ignore signals are killed, and so is what a rank left running', async () => {
  // These jobs run at the same time, since each takes the whole grace period.
  const deaf = startRun(['-n', '2', '--grace', '5', ...IGNORES_SIGNALS]);
  const untidy = startRun(['sh', '-c', 'sleep 300 & echo pid $!']);
  const pids = [...(await announcedPids(deaf, 2)), ...(await announcedPids(untidy, 1))];
  signal(deaf.pid, 'SIGTERM');
  expect((await deaf.exited).signal).toBe('SIGTERM');
  expect(deaf.stderr).toContain('killing what is still running 5 s after SIGTERM');
  expect((await untidy.exited).status).toBe(0);
  expect(pids.filter(isRunning)).toEqual([]);
});

test('a second Ctrl-C does not wait', async () => {
  const script = 'trap "echo heard" INT; echo pid $$; while :; do sleep 0.1; done';
  const launcher = startRun(['sh', '-c', script]);
  const pids = await announcedPids(launcher, 1);
  signal(launcher.pid, 'SIGINT');
  await until(() => launcher.stdout.includes('heard'));
  await sleep(600);
  signal(launcher.pid, 'SIGINT');
  expect((await launcher.exited).signal).toBe('SIGINT');
  expect(launcher.stderr).not.toContain('still running');
  expect(pids.filter(isRunning)).toEqual([]);
});

test('SIGKILL to the launcher and its group leaves no rank', async () => {
  const launcher = startRun(['-n', '2', ...IGNORES_SIGNALS]);
  const pids = await announcedPids(launcher, 2);
  expect(pids.filter(isRunning)).toEqual(pids);
  signal(-launcher.pid, 'SIGKILL');
  await until(() => !pids.some(isRunning));
});

test('Ctrl-Z stops the ranks too, until the launcher continues', async () => {
  const launcher = startRun(THROUGH_SHELL);
  const pids = [launcher.pid, ...(await announcedPids(launcher, 1))];
  const states = () => pids.map((pid) => statusOf(pid)?.state).join('');
  signal(launcher.pid, 'SIGTSTP');
  await expect.poll(states, { timeout: 20_000 }).toBe('TT');
  signal(launcher.pid, 'SIGCONT');
  await expect.poll(states, { timeout: 20_000 }).toBe('SS');
});

test("a daemon that holds a rank's output does not hold up the launcher", async () => {
  const launcher = startRun(['sh', '-c', 'setsid sleep 300 & echo pid $!']);
  const [daemon = NaN] = await announcedPids(launcher, 1);
  onTestFinished(() => signal(daemon, 'SIGKILL'));
  expect((await launcher.exited).status).toBe(0);
  expect(isRunning(daemon)).toBe(true);
});

test.each([
  [1, 4, 2],
  [5, 0, 3],
])('--max-restarts %i ends with %i after %i attempts', async (restarts, status, attempts) => {
  const script = 'echo >>attempts; echo attempt; [ $(wc -l <attempts) = 3 ] || exit 4';
  const args = ['--max_restarts', String(restarts), 'sh', '-c', script];
  const result = await run(args, { cwd: folderWith() });
  expect(result).toMatchObject({ status, stdout: '[0] attempt\n'.repeat(attempts) });
  expect(result.stderr).toContain(`status 4\ncollectives: restart 1 of ${restarts}\n`);
});
