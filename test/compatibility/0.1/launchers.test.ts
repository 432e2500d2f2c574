// Jobs under other launchers, and the variables that place a rank and choose its card.
import { existsSync, symlinkSync } from 'node:fs';
import { basename, delimiter, dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { cli, folderWith, freePort, jsonOf, NODE, onCards, program } from './support.js';
import { reportsOf, ROOT, SLOW, type Environment } from './support.js';

const REPORT = [NODE, program('report.cjs')];
const ONE_HOST = [0, 1].map((rank) => ({ rank, size: 2, localRank: rank, localSize: 2, sum: 3 }));
const TWO_HOSTS = [0, 1].map((rank) => ({ rank, size: 2, localRank: 0, localSize: 1, sum: 3 }));

const master = (port: number) => ({ MASTER_ADDR: '127.0.0.1', MASTER_PORT: port });

/** What each launcher gives one of two ranks, on one host or on a host each. */
const LAUNCHERS = {
  torchrun: (rank, hosts, port) => ({
    ...master(port),
    TORCHELASTIC_RUN_ID: `run-${port}`,
    RANK: rank,
    WORLD_SIZE: 2,
    LOCAL_RANK: hosts === 1 ? rank : 0,
    LOCAL_WORLD_SIZE: 2 / hosts,
  }),
  Paddle: (rank, hosts, port) => ({
    PADDLE_MASTER: `127.0.0.1:${port}`,
    PADDLE_TRAINER_ID: rank,
    PADDLE_TRAINERS_NUM: 2,
    PADDLE_LOCAL_RANK: hosts === 1 ? rank : 0,
    PADDLE_LOCAL_SIZE: 2 / hosts,
  }),
  fleetrun: (rank, hosts, port) => ({
    PADDLE_TRAINER_ENDPOINTS: `127.0.0.1:${port},127.0.0.${hosts}:${port + 1}`,
    PADDLE_TRAINER_ID: rank,
    PADDLE_TRAINERS_NUM: 2,
  }),
  Slurm: (rank, hosts, port) => ({
    // Between hosts, the port that follows from the ids could be in use.
    ...(hosts === 2 && { COLLECTIVES_PORT: port }),
    SLURM_JOB_ID: port,
    SLURM_STEP_ID: 0,
    SLURM_PROCID: rank,
    SLURM_NTASKS: 2,
    SLURM_STEP_NUM_TASKS: 2,
    SLURM_STEP_NUM_NODES: hosts,
    SLURM_NODEID: hosts === 1 ? 0 : rank,
    SLURM_LOCALID: hosts === 1 ? rank : 0,
    SLURM_STEP_TASKS_PER_NODE: hosts === 1 ? '2' : '1(x2)',
    SLURM_STEP_NODELIST: hosts === 1 ? '127.0.0.1' : '127.0.0.[1-2]',
  }),
  'an Indexed Job': (rank, hosts, port) => ({
    ...master(port),
    JOB_COMPLETION_INDEX: rank,
    WORLD_SIZE: 2,
    LOCAL_WORLD_SIZE: 2 / hosts,
  }),
} satisfies Record<string, (rank: number, hosts: number, port: number) => Environment>;

const twoRanks = (each: (rank: number) => [string[], Environment]) => reportsOf(each(0), each(1));

describe.each(Object.entries(LAUNCHERS))('the variables of %s', (_name, variables) => {
  test('make a job of one host', async () => {
    const port = await freePort();
    expect(await twoRanks((rank) => [REPORT, variables(rank, 1, port)])).toMatchObject(ONE_HOST);
  });

  test('make a job of two hosts, with COLLECTIVES_TOKEN', SLOW, async () => {
    const port = await freePort();
    const reports = await twoRanks((rank) => [
      onCards(`--host ${rank} hccl`, REPORT),
      { ...variables(rank, 2, port), COLLECTIVES_TOKEN: 'a secret' },
    ]);
    expect(reports).toMatchObject(TWO_HOSTS);
  });
});

test('RANK and WORLD_SIZE make a job, where COLLECTIVES_PORT overrides MASTER_PORT', async () => {
  const port = await freePort();
  const job = { WORLD_SIZE: 2, MASTER_ADDR: 'localhost', COLLECTIVES_PORT: port };
  const reports = await twoRanks((RANK) => [REPORT, { ...job, RANK, MASTER_PORT: port + RANK }]);
  expect(reports).toMatchObject(ONE_HOST);
});

test('fleetrun.py starts Node with its arguments', async () => {
  const command = ['python3', join(ROOT, 'fleetrun.py'), program('report.cjs'), '--epochs', '3'];
  const PATH = dirname(NODE) + delimiter + process.env.PATH;
  expect(await jsonOf(command, { PATH })).toMatchObject({ size: 1, args: ['--epochs', '3'] });
});

test("a Slurm batch script's own shell is a job of one", async () => {
  const shell = { SLURM_JOB_ID: 7, SLURM_PROCID: 0, SLURM_NTASKS: 4 };
  expect(await jsonOf(REPORT, shell)).toMatchObject({ rank: 0, size: 1 });
});

test('a job that lacks its size or its token is refused', SLOW, async () => {
  expect(await jsonOf(REPORT, { RANK: 1 })).toMatchObject({ code: 'ERR_INVALID_ARGUMENT' });
  const rank = { ...LAUNCHERS.torchrun(0, 2, await freePort()), COLLECTIVES_TOKEN: undefined };
  expect(await jsonOf(onCards('hccl', REPORT), rank)).toMatchObject({ code: 'ERR_RENDEZVOUS' });
});

describe('cards', SLOW, () => {
  test.each([
    ['XPU_VISIBLE_DEVICES', { XPU_VISIBLE_DEVICES: '7,1' }, 7],
    ['XPULINK_VISIBLE_DEVICES', { XPULINK_VISIBLE_DEVICES: '3,4' }, 3],
    ['CUDA_VISIBLE_DEVICES', { CUDA_VISIBLE_DEVICES: '5,6' }, 5],
    ['FLAGS_selected_xpus', { XPU_VISIBLE_DEVICES: '2,6', FLAGS_selected_xpus: 1 }, 6],
  ])('%s chooses a Kunlun card', async (_name, env, card) => {
    expect(await jsonOf(onCards('bkcl', REPORT), env)).toMatchObject({ backend: 'bkcl', card });
  });

  test('HLS_MODULE_ID and HABANA_VISIBLE_MODULES choose a Gaudi card by module', async () => {
    const script = "require('node-collectives').backends().then(JSON.stringify).then(console.log)";
    const list = await jsonOf(onCards('hccl', [NODE, '-e', script]));
    const { index, moduleId } = list.find(({ name }: { name: string }) => name === 'hccl')
      .devices[2];
    for (const name of ['HLS_MODULE_ID', 'HABANA_VISIBLE_MODULES']) {
      const report = await jsonOf(onCards('hccl', REPORT), { [name]: moduleId });
      expect(report).toMatchObject({ backend: 'hccl', card: index });
    }
  });

  test.each([
    [undefined, true],
    [1, false],
  ])('with COLLECTIVES_SKIP_HOST_CHECKS=%s, a host check warns: %s', async (skip, warns) => {
    const env = { XPU_EVENT_KL3_ENABLE: 1, COLLECTIVES_SKIP_HOST_CHECKS: skip };
    const { warnings } = await jsonOf(onCards('bkcl', REPORT), env);
    expect(warnings.includes('CollectiveWarning')).toBe(warns);
  });
});

describe('MPI', () => {
  // These let root start a job, and keep it on loopback.
  const env = {
    OMPI_ALLOW_RUN_AS_ROOT: 1,
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: 1,
    OMPI_MCA_btl_tcp_if_include: 'lo',
    OMPI_MCA_oob_tcp_if_include: 'lo',
    UCX_NET_DEVICES: 'lo',
    FI_TCP_IFACE: 'lo',
  };
  // The launchers themselves set OMPI_COMM_WORLD_*, PMI_* and MPI_LOCAL*.
  const openMpi = ['/usr/bin/mpirun.openmpi', '--oversubscribe', '--bind-to', 'none'];
  const mpich = ['/usr/bin/mpirun.mpich', '-hosts', '127.0.0.1', '-localhost', '127.0.0.1'];
  const withOpenMpi = test.runIf(existsSync(openMpi[0]!));

  withOpenMpi("every call gives the right values under Open MPI's mpirun", async () => {
    const command = [...openMpi, '-n', '3', NODE, program('calls.mjs')];
    const reports = await reportsOf([command, { ...env, COLLECTIVES_BACKEND: 'mpi' }]);
    expect(reports).toEqual([0, 1, 2].map((rank) => ({ rank, backend: 'mpi' })));
  });

  withOpenMpi("Open MPI's mpirun starts a job on another backend", async () => {
    expect(await reportsOf([[...openMpi, '-n', '2', ...REPORT], env])).toMatchObject(ONE_HOST);
  });

  test.runIf(existsSync(mpich[0]!))("MPICH's mpirun starts a job", async () => {
    expect(await reportsOf([[...mpich, '-n', '2', ...REPORT], env])).toMatchObject(ONE_HOST);
  });

  withOpenMpi('COLLECTIVES_MPI_PATH is searched first', async () => {
    const libraryWith = async (env: Environment): Promise<string> => {
      const { backends } = await jsonOf(cli('doctor --json --backend mpi'), env);
      return backends.find(({ name }: { name: string }) => name === 'mpi').library;
    };
    const usual = await libraryWith({});
    const link = join(folderWith(), basename(usual));
    symlinkSync(usual, link);
    expect(await libraryWith({ COLLECTIVES_MPI_PATH: dirname(link) })).toBe(link);
  });
});
