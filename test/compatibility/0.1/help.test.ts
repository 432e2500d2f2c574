// What all the commands share: their help, their version, and the status of a usage error.
import { expect, test } from 'vitest';
import { cli, execute, outputOf, PACKAGE } from './support.js';

const RANKS =
  '-n --nproc-per-node --backend --xpus --hpus --log-dir --max-restarts ' +
  '--nnodes --node-rank --master-addr --master-port --ips';
const FLAGS = {
  run: RANKS,
  bench:
    `${RANKS} -b --minbytes -e --maxbytes -f --stepfactor -i --stepbytes -o --op -d --datatype ` +
    '-r --root --iters -w --warmup_iters -c --check --sync --alloc --on-card --json --plot',
  selftest: `${RANKS} --json`,
  doctor: '--backend --json --sysroot',
  container: '--image --xpus --hpus --mount --as-root --privileged --dry-run',
};

test.each(['--version', '-V'])('%s prints the version', async (flag) => {
  expect(await outputOf(cli(flag))).toBe(`${PACKAGE.version}\n`);
});

test.each(['--help', '-h'])('%s lists the commands', async (flag) => {
  const words = (await outputOf(cli(flag))).split(/\s+/);
  expect(words).toEqual(expect.arrayContaining(Object.keys(FLAGS)));
});

test.each(['help run', 'run -h'])('%s describes that command', async (words) => {
  expect(await outputOf(cli(words))).toContain('--nproc-per-node');
});

test.each(Object.entries(FLAGS))(
  '%s lists its flags, and exits with 2 on a usage error',
  async (command, flags) => {
    const words = (await outputOf(cli(`${command} --help`))).split(/[\s,]+/);
    expect(words).toEqual(expect.arrayContaining(flags.split(' ')));
    expect(await execute(cli(`${command} --no-such-flag`))).toMatchObject({ status: 2 });
  },
);
