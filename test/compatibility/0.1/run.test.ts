// `collectives run`.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, execute, folderWith, freePort, onCards, outputOf, program } from './support.js';
import { reportsOf, SLOW, start } from './support.js';

const REPORT = program('report.cjs');
const shell = (flags: string, script: string) => cli(`run ${flags} sh -c`, script);
const linesOf = (text: string) => text.split('\n').sort();

test('a rank gets its place, its backend and the arguments after the program', async () => {
  const command = cli('run --nproc-per-node 2 --backend mock', REPORT, '-n', 'two words');
  expect(await reportsOf([command])).toMatchObject(
    [0, 1].map((rank) => ({
      ...{ rank, size: 2, localRank: rank, localSize: 2, backend: 'mock', sum: 3 },
      args: ['-n', 'two words'],
      env: {
        ...{ RANK: `${rank}`, WORLD_SIZE: '2', LOCAL_RANK: `${rank}`, LOCAL_WORLD_SIZE: '2' },
        COLLECTIVES_BACKEND: 'mock',
      },
    })),
  );
});

test('TypeScript runs with no build', async () => {
  const reports = await reportsOf([cli('run --nproc_per_node 2', program('train.ts'))]);
  expect(reports).toEqual([0, 1].map((rank) => ({ rank, sum: 3 })));
});

test.each(['js', 'mts', 'cts', 'tsx'])(
  'a .%s program runs, with NODE_OPTIONS',
  async (extension) => {
    const file = `program.${extension}`;
    const type = extension === 'js' ? '' : ': string';
    const folder = folderWith({
      [file]: `const title${type} = process.title; console.log(title);`,
    });
    const env = { NODE_OPTIONS: '--title=trainer' };
    expect(await outputOf(cli('run', file), env, folder)).toBe('[0] trainer\n');
  },
);

test.each(['--log-dir', '--log_dir'])(
  'output is tagged, and %s keeps it untagged',
  async (flag) => {
    const folder = folderWith();
    const script = 'echo "out $RANK $(cat)."; echo "err $RANK" >&2';
    const { child, ended } = start(cli(`run -n 2 ${flag}`, folder, 'sh', '-c', script));
    child.stdin.end('input');
    const { status, stdout, stderr } = await ended;
    expect(status).toBe(0);
    expect(linesOf(stdout)).toEqual(['', '[0] out 0 input.', '[1] out 1 .']);
    expect(linesOf(stderr)).toEqual(expect.arrayContaining(['[0] err 0', '[1] err 1']));
    expect(linesOf(readFileSync(join(folder, 'rank-1.log'), 'utf8'))).toEqual([
      '',
      'err 1',
      'out 1 .',
    ]);
  },
);

test.each([
  ['exit 7', 7],
  ['kill -KILL $$', 137],
])("a rank's %s stops the others, and the status is %i", async (failure, status) => {
  const script = `if [ $RANK = 1 ]; then ${failure}; fi; exec sleep 100`;
  expect(await execute(shell('-n 2', script))).toMatchObject({ status });
});

test('a rank that cannot be started is status 126', async () => {
  const folder = folderWith({ program: '#!/no/such/interpreter\n' });
  expect(await execute(cli('run', join(folder, 'program')))).toMatchObject({ status: 126 });
});

test('a reader that goes away is status 141', async () => {
  const { child, ended } = start(shell('-n 1', 'while :; do echo more; sleep 0.1; done'));
  child.stdout.destroy();
  expect(await ended).toMatchObject({ status: 141 });
});

test.each(['TERM', 'INT', 'HUP', 'QUIT'] as const)(
  'SIG%s reaches the ranks, and the launcher then dies of it',
  async (name) => {
    const script = `trap "echo saved; exit" ${name}; echo ready; while :; do sleep 0.1; done`;
    const withoutCoreFile = ['sh', '-c', 'ulimit -c 0; exec "$@"', 'sh'];
    const { child, output, ended } = start([...withoutCoreFile, ...shell('--backend cpu', script)]);
    await expect.poll(() => output.stdout, { timeout: 50_000 }).toContain('ready');
    child.kill(`SIG${name}`);
    expect(await ended).toMatchObject({ status: `SIG${name}`, stdout: '[0] ready\n[0] saved\n' });
  },
);

test.each([
  ['--max-restarts 1', 'test -e tried || { touch tried; exit 5; }', 0],
  ['--max_restarts 1', 'exit 5', 5],
])('%s makes one more attempt at: %s', async (flag, script, status) => {
  const exit = await execute(shell(flag, `echo attempt; ${script}`), {}, folderWith());
  expect(exit).toMatchObject({ status, stdout: '[0] attempt\n[0] attempt\n' });
});

test('--xpus starts a rank on each card of a range', SLOW, async () => {
  expect(await reportsOf([onCards('bkcl', cli('run --xpus 2-3', REPORT))])).toMatchObject(
    [2, 3].map((card) => ({ backend: 'bkcl', card, env: { FLAGS_selected_xpus: `${card}` } })),
  );
});

test('--hpus starts a rank on each card of a list, in its order', SLOW, async () => {
  const reports = await reportsOf([onCards('hccl', cli('run --hpus 3,2', REPORT))]);
  expect(reports).toMatchObject([3, 2].map((card) => ({ backend: 'hccl', card, sum: 3 })));
  const modules = reports.map(({ env }) => env.HLS_MODULE_ID).sort();
  expect(reports[0].env.HABANA_VISIBLE_MODULES.split(',').sort()).toEqual(modules);
});

test.each(['--xpus all', '--backend auto'])(
  '%s starts a rank on every card',
  SLOW,
  async (flags) => {
    const output = await outputOf(onCards('bkcl', shell(flags, 'echo $COLLECTIVES_BACKEND')));
    expect(output.match(/bkcl/g)).toHaveLength(8);
  },
);

test.each([
  '--nnodes 2 --node-rank HOST --master-addr 127.0.0.1 --master-port PORT',
  '--nnodes 2 --node_rank HOST --master_addr 127.0.0.1 --master_port PORT',
  '--ips 127.0.0.1,127.0.0.2 --node-rank HOST --master-port PORT',
])('%s joins two hosts', SLOW, async (template) => {
  const port = `${await freePort()}`;
  const launcher = (host: string) => {
    const flags = template.replace('HOST', host).replace('PORT', port);
    return onCards(`--host ${host} hccl`, cli(`run -n 1 ${flags}`, REPORT));
  };
  const token = { COLLECTIVES_TOKEN: 'a secret' };
  const env = { MASTER_ADDR: '127.0.0.1', MASTER_PORT: port };
  expect(await reportsOf([launcher('0'), token], [launcher('1'), token])).toMatchObject(
    [0, 1].map((rank) => ({ rank, size: 2, localRank: 0, localSize: 1, sum: 3, env })),
  );
});

test('a host that never comes is status 1, after COLLECTIVES_JOIN_TIMEOUT', async () => {
  const flags = `--nnodes 2 --node-rank 0 --master-addr 127.0.0.1 --master-port ${await freePort()}`;
  const env = { COLLECTIVES_TOKEN: 'a secret', COLLECTIVES_JOIN_TIMEOUT: 100 };
  expect(await execute(shell(flags, 'echo started'), env)).toMatchObject({ status: 1, stdout: '' });
});
