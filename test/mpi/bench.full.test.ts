// `npm run bench` keeps working, and would notice a wrong result. No speed is asserted.
import { describe, expect, onTestFinished, test } from 'vitest';
import { Contenders, PEERS } from '../../bench/contenders.mjs';
import { stopJobs } from '../../bench/job.mjs';
import { sampleOf, workOf } from '../../bench/workload.mjs';
import { execute } from '../support/processes.js';

const DEADLINE = 240_000;

const bench = (...args: string[]) =>
  execute([process.execPath, 'bench/main.mjs', '--rounds=1', '--turn=1', ...args], {
    deadline: DEADLINE,
  });

describe('the benchmark', { timeout: DEADLINE }, () => {
  test.each([
    'allreduce',
    'collectives',
    'lists',
    'records',
    'uneven',
    'bitwise',
    'dtypes',
    'sweep',
    'skew',
    'overlap',
    'allocations',
    'startup',
    'memory --rows=arrays',
    'backlog --rows=calls,batch,card-chain',
    'overhead',
    ...(new Contenders({ peers: PEERS, bind: false }).mpis.length > 0 ? ['tcp'] : []),
  ])('measures %s', async (words) => {
    const args = words.split(' ');
    const { status, stdout, stderr } = await bench(...args, '--sizes=1K', '--json');
    expect(status, stderr).toBe(0);
    const [table] = JSON.parse(stdout).sections[args[0] ?? ''];
    expect(table.rows[0]).toHaveLength(table.head.length);
    // NaN and the infinities would arrive as null.
    expect(table.rows[0][1]?.value ?? table.rows[0][1]).toEqual(expect.any(Number));
  });

  test.each([
    ['nothing', '"nothing" is not one of allreduce'],
    ['--rows=snyc', 'no row "snyc"'],
    ['--sizes=1T', '"1T" is not a size'],
    ['--peers=nccl', '"nccl" is not one of'],
    ['--rounds=0', 'whole number'],
  ])('refuses %s', async (word, complaint) => {
    expect(await bench(word)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(complaint),
    });
  });

  test('has ranks that count wrong results, in every language', async () => {
    onTestFinished(stopJobs);
    const contenders = new Contenders({ peers: PEERS, bind: false });
    const work = workOf({ bytes: 5000 });
    for (const job of [contenders.ours(), contenders.floor(), contenders.gloo()]) {
      if (!job) continue;
      const wrongWith = async (calls: number) => {
        const sample = (rank: number) => sampleOf(work, { calls: 3, batches: 2 }, rank, 2);
        const answers = await job.ask((rank: number) => ({ ...sample(rank), calls }));
        return answers.map(({ wrong }: { wrong: number }) => wrong);
      };
      expect([await wrongWith(3), await wrongWith(2)], job.title).toEqual([
        [0, 0],
        [2, 2],
      ]);
    }
  });
});
