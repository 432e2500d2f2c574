// What becomes of a job when npm, a script or the terminal above its launcher ends.
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { COLLECTIVES, ROOT, signal, type Started } from '../support/processes.js';
import { onPath } from '../support/programs.mjs';
import { announcedPids, folderWith, isRunning, startForTest, until } from './support.js';

/** A project with these npm scripts, in which the command is linked as `npm install` does it. */
function projectWith(scripts: Record<string, string>, files: Record<string, string> = {}): string {
  const cwd = folderWith({
    'package.json': JSON.stringify({ scripts }),
    'rank.sh': `#!/bin/sh
      trap 'echo stopping; sleep 0.8; echo saved; exit' TERM
      trap 'echo alive' USR1
      echo pid $PPID
      while :; do sleep 0.05; done`,
    ...files,
  });
  mkdirSync(join(cwd, 'node_modules/.bin'), { recursive: true });
  symlinkSync(COLLECTIVES[1]!, join(cwd, 'node_modules/.bin/collectives'));
  return cwd;
}

/** The launcher's id, which rank.sh prints. It may have left the group that the test cleans up. */
async function launcherUnder(parent: Started): Promise<number> {
  const [pid = NaN] = await announcedPids(parent, 1);
  onTestFinished(() => signal(pid, 'SIGKILL'));
  return pid;
}

describe('under npm', () => {
  const scripts = {
    nested: 'true & npx --offline collectives run rank.sh 2>&1 && true',
    file: './train.sh',
    background: 'collectives run rank.sh & until [ -e go ]; do sleep 0.05; done',
    'background-file': './background.sh',
  };
  const files = {
    'train.sh': '#!/bin/sh\ncollectives run rank.sh\ntrue',
    'background.sh': `#!/bin/sh\n${scripts.background}`,
  };
  const npm = (line: string, cwd: string) =>
    startForTest(line.split(' '), { npm_config_update_notifier: 'false' }, cwd);

  test.each([
    ['npx --offline collectives run rank.sh a&b', 1],
    ['npx --offline collectives run rank.sh', -1],
    ['npm run nested', 1],
    ['npm run file', 1],
  ])('SIGTERM to "%s" (%i: alone, or its group) lets the ranks save', async (line, sign) => {
    const started = npm(line, projectWith(scripts, files));
    await launcherUnder(started);
    signal(sign * started.pid, 'SIGTERM');
    await started.exited;
    expect(started.stdout).toContain('[0] saved\n');
  });

  test.each(['background', 'background-file'])('the job outlives the script %s', async (name) => {
    const cwd = projectWith(scripts, files);
    const started = npm(`npm run ${name}`, cwd);
    const launcher = await launcherUnder(started);
    mkdirSync(join(cwd, 'go'));
    await until(() => !isRunning(started.pid));
    await sleep(500);
    signal(launcher, 'SIGUSR1');
    await until(() => started.stdout.includes('[0] alive'));
    // Had the rank been told to stop, it would have done so before it heard the later signal.
    expect(started.stdout).not.toContain('stopping');
  });
});

describe.runIf(onPath('script'))('when the terminal closes', () => {
  const documented = /^setsid .*/m.exec(readFileSync(join(ROOT, 'docs/command.md'), 'utf8'))?.[0];

  async function closeTerminalOf(line: string) {
    const cwd = projectWith({}, { 'train.log': '' });
    const shell = `${line.replace('-n 4 train.ts', 'rank.sh')}\nsleep 300`;
    const env = { SHELL: '/bin/sh', npm_config_offline: 'true' };
    const terminal = startForTest(['script', '-qc', shell, '/dev/null'], env, cwd);
    const log = () => readFileSync(join(cwd, 'train.log'), 'utf8');
    const launcher = Number(await until(() => /pid (\d+)\n/.exec(log())?.[1]));
    onTestFinished(() => signal(launcher, 'SIGKILL'));
    const children = readFileSync(`/proc/${terminal.pid}/task/${terminal.pid}/children`, 'utf8');
    terminal.destroy();
    await until(() => !isRunning(parseInt(children)));
    return { launcher, log };
  }

  test("the manual's command goes on", async () => {
    const { launcher, log } = await closeTerminalOf(documented!);
    await sleep(500);
    signal(launcher, 'SIGUSR1');
    await until(() => log().includes('[0] alive'));
    expect(log()).not.toContain('stopping');
  });

  test('nohup does not help, as the manual says', async () => {
    const { log } = await closeTerminalOf(
      'nohup node_modules/.bin/collectives run rank.sh >train.log 2>&1 &',
    );
    await until(() => log().includes('the launcher received SIGHUP'));
  });
});
