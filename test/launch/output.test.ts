import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { COLLECTIVES, execute } from '../support/processes.js';
import { folderWith, run, sortedLines } from './support.js';

/** Runs a shell script in which "$@" is the `collectives run` command. */
function inShell(script: string, args: string[], cwd?: string) {
  return execute(['sh', '-c', script, 'sh', ...COLLECTIVES, 'run', ...args], { cwd });
}

test('no line is torn or lost, though ranks exit at once and the reader is slow', async () => {
  const lineOf = (rank: number, line: number) => `${line}:${`é${rank}`.repeat((line * 37) % 900)}`;
  const cwd = folderWith({
    'flood.js': `
      const lineOf = ${lineOf.toString()};
      for (let line = 0; line < 1000; line++) {
        const bytes = Buffer.from(lineOf(process.env.RANK, line) + '\\n');
        const stream = line % 2 ? process.stderr : process.stdout;
        stream.write(bytes.subarray(0, line % 11));
        stream.write(bytes.subarray(line % 11));
      }
      process.exit(0);`,
  });
  const { stdout } = await inShell('"$@" 2>&1 | (sleep 0.5; cat)', ['-n', '3', 'flood.js'], cwd);
  const expected = [0, 1, 2].flatMap((rank) =>
    Array.from({ length: 1000 }, (_, line) => `[${rank}] ${lineOf(rank, line)}`),
  );
  expect(sortedLines(stdout)).toEqual(expected.sort());
});

test('streams stay apart, bytes stay as they are, and a last line gets its end', async () => {
  const cwd = folderWith();
  const script = String.raw`printf 'a\r\n\n\377\n\nend'; printf oops >&2`;
  const { stderr } = await inShell('"$@" >out', ['sh', '-c', script], cwd);
  expect(readFileSync(join(cwd, 'out'), 'latin1')).toBe('[0] a\r\n[0] \n[0] \xff\n[0] \n[0] end\n');
  expect(stderr).toBe('[0] oops\n');
});

test('tags line up', async () => {
  const lines = sortedLines((await run(['-n', '11', 'echo', 'x'])).stdout);
  expect([lines[0], lines[10]]).toEqual(['[ 0] x', '[10] x']);
});

test('a line past 16 MiB is broken, with nothing lost', async () => {
  const { stdout } = await run(['sh', '-c', 'head -c 20000000 /dev/zero']);
  const lengths = sortedLines(stdout).map((line) => line.length - '[0] '.length);
  expect(lengths).toHaveLength(2);
  expect(lengths[0]! + lengths[1]!).toBe(20_000_000);
});

test("--log-dir also keeps each rank's lines, and replaces an earlier job's", async () => {
  const cwd = folderWith({ 'my logs/rank-0.log': 'stale\n' });
  const args = ['-n', '2', '--log-dir', 'my logs', 'sh', '-c', 'echo out $RANK; echo err >&2'];
  const { stdout } = await run(args, { cwd });
  expect(sortedLines(stdout)).toEqual(['[0] out 0', '[1] out 1']);
  for (const rank of [0, 1]) {
    const log = readFileSync(join(cwd, `my logs/rank-${rank}.log`), 'utf8');
    expect(sortedLines(log)).toEqual(['err', `out ${rank}`]);
  }
});

test('a reader that goes away ends the job', async () => {
  const { stdout, stderr } = await inShell('("$@"; echo status $? >&2) | head -n 1', ['yes']);
  expect(stdout).toBe('[0] y\n');
  expect(stderr).toMatch(/^collectives: the launcher cannot write its output.*\nstatus 141\n$/);
});

test('output that cannot be written fails a job that otherwise succeeded', async () => {
  const { status, stderr } = await inShell('"$@" >/dev/full', ['echo', 'x']);
  expect(stderr).toContain('ENOSPC');
  expect(status).toBe(1);
});
