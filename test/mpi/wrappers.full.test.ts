// MPI launchers that tell a rank less than usual, or that start it through another program.
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { canMakeHosts } from '../hosts/network.js';
import { expectedReports, REPORT, reportsIn } from '../launch/support.js';
import { execute, ROOT, type Environment } from '../support/processes.js';
import { condaMpi, installPrefix } from '../support/programs.mjs';
import type { Mpi } from './launcher.js';

const NODE = [process.execPath, REPORT];
const TSX = [join(ROOT, 'node_modules/.bin/tsx'), REPORT];
const ON_MPI = { COLLECTIVES_BACKEND: 'mpi' };
const CONTAINER = ['unshare', '--pid', '--fork', '--kill-child', '--mount-proc'];

async function expectJob(mpi: Mpi, command: string[], backend: string, env?: Environment) {
  const { status, stdout, stderr } = await execute(command, { env: { ...mpi.env, ...env } });
  expect(status, stderr).toBe(0);
  expect(reportsIn(stdout)).toMatchObject(expectedReports(2, backend));
  return reportsIn(stdout);
}

describe.each(['mpich5', 'intelmpi', 'mvapich'])('under %s', (name) => {
  const mpi = condaMpi(name, installPrefix);
  if (!mpi) return test.skip('which is not installed');

  test('a wrapper that drops PMI_FD is named, where MPI would crash', async () => {
    const { stderr } = await execute([...mpi.command(2), ...TSX], {
      env: { ...mpi.env, ...ON_MPI },
    });
    expect(stderr).toMatch(/tsx.* did not pass on descriptor \d+ \(PMI_FD\).*ERR_UNAVAILABLE/s);
  });

  test('such a wrapper does no harm on cpu, and a shell does none on mpi', async () => {
    await expectJob(mpi, [...mpi.command(2), ...TSX], 'cpu');
    await expectJob(
      mpi,
      [...mpi.command(2), 'sh', '-c', '"$@"; true', 'sh', ...NODE],
      'mpi',
      ON_MPI,
    );
  });

  // Intel's mpirun has no such flag.
  test.skipIf(name === 'intelmpi').each(['cpu', 'mpi'])('-pmi-port runs on %s', async (backend) => {
    const command = [...mpi.command(2), '-pmi-port', ...TSX];
    await expectJob(mpi, command, backend, { COLLECTIVES_BACKEND: backend });
  });
});

describe.skipIf(!canMakeHosts).each(['mpich5', 'openmpi5'])('in containers, under %s', (name) => {
  const mpi = condaMpi(name, installPrefix);
  if (!mpi) return test.skip('which is not installed');

  // Rank 0 of one job and rank 1 of the other come first, and would make a job of two.
  const late = (rank: number) => [
    ...['sh', '-c', `[ "$PMI_RANK$PMIX_RANK" = ${rank} ] && sleep 3; exec "$@"`, 'sh'],
  ];

  async function expectApart(commandOf: (late: string[]) => string[]) {
    const jobs = await Promise.all(
      [0, 1].map((rank) => expectJob(mpi!, commandOf(late(rank)), 'cpu')),
    );
    for (const reports of jobs) {
      const lastCall = Math.max(...reports.map(({ calledAt }) => calledAt));
      for (const { joinedAt } of reports) expect(joinedAt).toBeGreaterThanOrEqual(lastCall);
    }
  }

  test('two jobs whose launchers have the same process id stay apart', async () => {
    const ownTmp = [
      'sh',
      '-c',
      'export TMPDIR=$(mktemp -d); "$@"; s=$?; rm -r "$TMPDIR"; exit $s',
      'sh',
    ];
    await expectApart((wait) => [...ownTmp, ...CONTAINER, ...mpi.command(2), ...wait, ...NODE]);
  });

  test('so do two jobs whose ranks cannot see their launcher', async () => {
    await expectApart((wait) => [...mpi.command(2), ...wait, ...CONTAINER, ...NODE]);
  });
});

describe('under Open MPI 5', () => {
  const mpi = condaMpi('openmpi5', installPrefix);
  if (!mpi) return test.skip('which is not installed');

  test('prterun makes one job', async () => {
    const prterun = [join(dirname(mpi.mpirun), 'prterun'), '--allow-run-as-root', '-n', '2'];
    await expectJob(mpi, [...prterun, ...NODE], 'cpu', { COLLECTIVES_INTERFACE: 'lo' });
  });

  test("a platform's preset variables do not hide mpirun", async () => {
    const preset = { PADDLE_TRAINER_ID: '0', PADDLE_TRAINERS_NUM: '4' };
    await expectJob(mpi, [...mpi.command(2), ...NODE], 'cpu', preset);
  });
});
