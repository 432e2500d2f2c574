// examples/mock.test.ts is itself a test, which vitest runs with the others.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { COLLECTIVES, execute } from './support/processes.js';

async function outputOf(...command: string[]): Promise<string[]> {
  const { status, stdout, stderr } = await execute(command);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return stdout.trimEnd().split('\n').sort();
}

const run = (size: number, backend: string, ...program: string[]) =>
  outputOf(...COLLECTIVES, 'run', '-n', String(size), '--backend', backend, ...program);

test('allreduce.ts', async () => {
  expect(await run(2, 'cpu', 'examples/allreduce.ts')).toEqual([
    '[0] A number works too: the mean rank is 0.5',
    '[0] [1, 10, 100] summed over 2 ranks on cpu is [3, 30, 300]',
    '[1] [2, 20, 200] summed over 2 ranks on cpu is [3, 30, 300]',
  ]);
});

test('threads.mjs', async () => {
  expect(await outputOf(process.execPath, 'examples/threads.mjs')).toEqual([
    '4 threads make pi 3.1415926536',
  ]);
});

test('on-card.ts', async () => {
  expect(await run(2, 'mock', 'examples/on-card.ts')).toEqual([
    expect.stringContaining('0 reduced [0, 3, 6] of [0, 3, 6, 9, 12, 15]'),
    expect.stringContaining('1 reduced [9, 12, 15] of [0, 3, 6, 9, 12, 15]'),
  ]);
});

test('train.ts ends with the same weights on four ranks, and within rounding of one', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'collectives-train-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  async function train(size: number): Promise<number[][]> {
    const file = join(folder, 'weights.json');
    const output = await run(size, 'cpu', 'examples/train.ts', file);
    expect(output.join('\n')).toMatch(/\b(2[7-9]|30) of 30 held-out/);
    return JSON.parse(readFileSync(file, 'utf8'));
  }

  const [[alone], together] = [await train(1), await train(4)];
  expect(alone).toHaveLength(4 * 16 + 16 + 16 * 3 + 3);
  expect(together).toEqual(Array(4).fill(together[0]));
  expect(together[0]).toEqual(alone!.map((weight) => expect.closeTo(weight, 4)));
});
