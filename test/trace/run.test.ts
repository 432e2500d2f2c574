// `collectives run --trace`.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { announcedPids, folderWith, program, run, startRun } from '../launch/support.js';
import { eventsIn, slicesOf } from './support.js';

function setUp() {
  const env = { TMPDIR: folderWith({}) };
  const leftOver = () => readdirSync(env.TMPDIR).filter((name) => name.startsWith('collectives'));
  return { file: join(folderWith({}), 'trace.json'), env, leftOver };
}

const afterBarrier = (then: string) => program(`await (await api.init()).barrier(); ${then}`);

test.each([0, 3])('a job that exits with %i is merged, and its folder removed', async (status) => {
  const { file, env, leftOver } = setUp();
  const result = await run(['-n', '2', '--trace', file, afterBarrier(`process.exit(${status});`)], {
    env,
  });
  expect(result).toMatchObject({ status, stdout: '' });
  expect(result.stderr).toContain('By rank');
  expect(result.stderr).not.toContain('cut short');
  expect(slicesOf(eventsIn(file), 1, 'barrier')).toHaveLength(1);
  expect(leftOver()).toEqual([]);
});

test('an interrupted job is merged before the launcher dies of the signal', async () => {
  const { file, env, leftOver } = setUp();
  const app = afterBarrier(
    'await sleep(500); console.log(`pid ${process.pid}`); await sleep(6e4);',
  );
  const launcher = startRun(['--trace', file, app], env);
  await announcedPids(launcher, 1);
  process.kill(launcher.pid, 'SIGINT');
  expect(await launcher.exited).toMatchObject({ signal: 'SIGINT' });
  expect(slicesOf(eventsIn(file), 0, 'barrier')).toHaveLength(1);
  expect(leftOver()).toEqual([]);
});

test('a relative TMPDIR serves a rank that changes its directory', async () => {
  const { file } = setUp();
  const elsewhere = folderWith({});
  const app = program(
    `process.chdir(${JSON.stringify(elsewhere)}); await (await api.init()).barrier();`,
  );
  await run(['--trace', file, app], { cwd: folderWith({}), env: { TMPDIR: '.' } });
  expect(slicesOf(eventsIn(file), 0, 'barrier')).toHaveLength(1);
  expect(readdirSync(elsewhere)).toEqual([]);
});

test('a program that never joins keeps its status, and gets no file', async () => {
  const { file, env, leftOver } = setUp();
  const { status, stderr } = await run(['--trace', file, 'true'], { env });
  expect(stderr).toContain('was not written: no rank joined');
  expect([status, existsSync(file), leftOver()]).toEqual([0, false, []]);
});

test.each(['none/trace.json', 'file/trace.json', '.'])('%s is refused at once', async (file) => {
  const cwd = folderWith({ file: '' });
  const result = await run(['--trace', file, 'echo', 'started'], { cwd });
  expect(result).toMatchObject({ status: 2, stdout: '' });
  expect(result.stderr).toContain('--trace must be a file that can be written');
});
