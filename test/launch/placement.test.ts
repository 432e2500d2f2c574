import { describe, expect, test } from 'vitest';
import { placement } from '../../dist/bootstrap/placement.js';
import { LAUNCHER_NAMES, launcherVariables } from './variables.js';

const TOKEN = { COLLECTIVES_TOKEN: 'a test' };
const ONE_HOST = launcherVariables(3, 1, 6000);
const TWO_HOSTS = launcherVariables(3, 2, 6000);
const OPEN_MPI = {
  OMPI_COMM_WORLD_RANK: '1',
  OMPI_COMM_WORLD_SIZE: '2',
  OMPI_COMM_WORLD_LOCAL_RANK: '1',
  OMPI_COMM_WORLD_LOCAL_SIZE: '2',
  PMIX_NAMESPACE: '77',
};

const endpointOf = (env: NodeJS.ProcessEnv) => placement({ ...TOKEN, ...env }).endpoint;

describe.each(LAUNCHER_NAMES)('%s', (name) => {
  test('on one host needs neither a token nor a port', () => {
    const { endpoint, ...place } = placement(ONE_HOST[name]);
    expect(place).toMatchObject({ rank: 3, size: 4, localRank: 3, localSize: 4 });
    expect(endpoint).toHaveProperty('name');
    expect(placement(launcherVariables(0, 1, 6000)[name]).endpoint).toEqual(endpoint);
    expect(placement(launcherVariables(3, 1, 7000)[name]).endpoint).not.toEqual(endpoint);
  });

  test('on two hosts has its endpoint at rank 0, and needs a token', () => {
    const { endpoint, ...place } = placement({ ...TWO_HOSTS[name], ...TOKEN });
    expect(place).toMatchObject({ rank: 3, size: 4, localRank: 1, localSize: 2 });
    expect(endpoint).toMatchObject({ hosts: ['127.0.0.1'], port: 6000 });
    expect(endpointOf(launcherVariables(0, 2, 6000)[name])).toEqual(endpoint);
    expect(endpointOf({ ...TWO_HOSTS[name], COLLECTIVES_TOKEN: 'another' })).not.toEqual(endpoint);
    expect(endpointOf({ ...TWO_HOSTS[name], COLLECTIVES_PORT: '9' })).toMatchObject({ port: 9 });
    expect(() => placement(TWO_HOSTS[name])).toThrow('export COLLECTIVES_TOKEN=');
  });
});

test.each([
  ['no variables', {}],
  ['empty ones', { RANK: '', WORLD_SIZE: ' ' }],
  ['a size of one', { WORLD_SIZE: '1' }],
  ["sbatch's own shell", { SLURM_JOB_ID: '1', SLURM_NTASKS: '8', SLURM_PROCID: '0' }],
  [
    'a batch script that exports an address',
    { SLURM_JOB_ID: '1', MASTER_ADDR: 'n1', MASTER_PORT: '1' },
  ],
  ['a launcher that cannot be read, with one task', { FLUX_TASK_RANK: '0', FLUX_JOB_SIZE: '1' }],
  ["salloc's own shell", { SLURM_STEP_ID: '4294967290', SLURM_NTASKS: '8', SLURM_PROCID: '0' }],
])('%s mean a job of one', (_, env) => {
  expect(placement(env)).toMatchObject({ rank: 0, size: 1, endpoint: 'alone' });
});

test.each([
  ['collectives run', { ...ONE_HOST.torchrun, COLLECTIVES_INTERNAL_JOB: 'x' }],
  ['torchrun', { ...ONE_HOST.slurm, ...OPEN_MPI, ...ONE_HOST.torchrun }],
  ['Paddle', { ...OPEN_MPI, ...ONE_HOST.paddle }],
  ['Open MPI', { ...ONE_HOST.slurm, ...OPEN_MPI }],
  ['Slurm', { ...ONE_HOST.slurm, PMI_RANK: '3', PMI_SIZE: '4' }],
  ['Slurm', { ...ONE_HOST.slurm, MASTER_ADDR: 'n1', WORLD_SIZE: '4' }],
])('of nested launchers, %s is the innermost', (launcher, env) => {
  expect(placement(env).launcher).toBe(launcher);
});

test('under an MPI launcher, hosts find the endpoint through MPI', () => {
  const apart = { ...OPEN_MPI, OMPI_COMM_WORLD_LOCAL_RANK: '0', OMPI_COMM_WORLD_LOCAL_SIZE: '1' };
  const hydra = { PMI_RANK: '2', PMI_SIZE: '4', MPI_LOCALRANKID: '0', MPI_LOCALNRANKS: '2' };
  expect(placement(apart)).toMatchObject({ rank: 1, mpi: 'openmpi', endpoint: 'mpi' });
  expect(placement(hydra)).toMatchObject({ rank: 2, localSize: 2, mpi: 'mpich', endpoint: 'mpi' });
  expect(endpointOf(OPEN_MPI)).not.toEqual(endpointOf({ ...OPEN_MPI, PMIX_NAMESPACE: '78' }));
});

test.each([
  [{ PMIX_RANK: '3' }, 'pmix'],
  [{ PMI_FD: '9', PMI_RANK: '3', PMI_SIZE: '4' }, 'pmi2'],
])('a step with %j needs no token', (plugin, mpi) => {
  const step = { ...TWO_HOSTS.slurm, ...plugin };
  expect(placement(step)).toMatchObject({ launcher: 'Slurm', mpi, endpoint: 'mpi' });
  expect(endpointOf(step)).toHaveProperty('hosts');
  expect(() => placement({ ...step, SLURM_MPI_TYPE: 'none' })).toThrow('COLLECTIVES_TOKEN');
});

test('a loopback address leads to a port only if the job may have other hosts', () => {
  const job = { RANK: '0', WORLD_SIZE: '2', MASTER_ADDR: 'localhost', MASTER_PORT: '6000' };
  expect(endpointOf(job)).toHaveProperty('publicPort', 6000);
  expect(endpointOf({ ...job, LOCAL_WORLD_SIZE: '2' })).not.toHaveProperty('publicPort');
  expect(placement(job).endpoint).not.toHaveProperty('publicPort');
});

test('jobs that differ only in their address do not claim the same rank', () => {
  const nameAt = (MASTER_ADDR: string) =>
    placement({ ...TWO_HOSTS.plain, ...TOKEN, MASTER_ADDR }).jobName;
  expect(nameAt('alpha')).not.toBe(nameAt('beta'));
});

test.each(['fd00::1:6170', '[fd00::1]:6170'])("Paddle's endpoint may be %s", (first) => {
  const job = { PADDLE_TRAINER_ID: '1', PADDLE_TRAINERS_NUM: '2' };
  const endpoint = endpointOf({ ...job, PADDLE_TRAINER_ENDPOINTS: `${first}, fd00::2:6170` });
  expect(endpoint).toMatchObject({ hosts: ['fd00::1'], port: 6170 });
});

test('a Kubernetes job need not say who shares a host', () => {
  const job = { WORLD_SIZE: '3', MASTER_ADDR: 'job-0.pods', MASTER_PORT: '23456', ...TOKEN };
  for (const rank of [{ RANK: '2' }, { JOB_COMPLETION_INDEX: '2' }]) {
    expect(placement({ ...job, ...rank })).toMatchObject({
      rank: 2,
      localRank: undefined,
      endpoint: { hosts: ['job-0.pods'], port: 23456 },
    });
  }
});

test("Slurm's compressed lists are read, and each step has its own port", () => {
  const step = {
    ...TWO_HOSTS.slurm,
    ...TOKEN,
    COLLECTIVES_PORT: undefined,
    SLURM_STEP_NUM_TASKS: '9',
    SLURM_STEP_TASKS_PER_NODE: '2(x3),3',
    SLURM_NODEID: '3',
    SLURM_STEP_NODELIST: 'rack[7-8]n[01-02,07],spare',
  };
  expect(placement(step)).toMatchObject({
    localSize: 3,
    endpoint: { hosts: ['rack7n01'], port: 25442 },
  });
  expect(endpointOf({ ...step, SLURM_STEP_ID: '1' })).toMatchObject({ port: 25443 });
});

test("torchrun's restarts are told apart on one host only, since each host counts its own", () => {
  const restarted = { TORCHELASTIC_RESTART_COUNT: '1' };
  expect(endpointOf({ ...ONE_HOST.torchrun, ...restarted })).not.toEqual(
    endpointOf(ONE_HOST.torchrun),
  );
  expect(endpointOf({ ...TWO_HOSTS.torchrun, ...restarted })).toEqual(
    endpointOf(TWO_HOSTS.torchrun),
  );
});

test.each([
  [{ PALS_RANKID: '0' }, /PALS_RANKID says .* also needs RANK and WORLD_SIZE/],
  [{ ...TWO_HOSTS.plain, MASTER_ADDR: '10.0.0.1 10.1.0.1' }, /MASTER_ADDR must be one host/],
  [{ RANK: '0' }, /RANK says .* also needs WORLD_SIZE/],
  [{ WORLD_SIZE: '2' }, /WORLD_SIZE says .* also needs RANK/],
  [{ LOCAL_RANK: '0' }, /LOCAL_RANK says .* also needs RANK and WORLD_SIZE/],
  [{ RANK: '0', WORLD_SIZE: '2' }, /also needs MASTER_ADDR and MASTER_PORT/],
  [{ PADDLE_TRAINER_ID: '0' }, /also needs PADDLE_TRAINERS_NUM/],
  [{ OMPI_COMM_WORLD_RANK: '0' }, /also needs OMPI_COMM_WORLD_SIZE/],
  [{ RANK: '1', WORLD_SIZE: '1' }, /RANK gives 1, which must be below the 1 of WORLD_SIZE/],
  [{ ...TWO_HOSTS.plain, LOCAL_RANK: '2' }, /LOCAL_RANK gives 2.* 2 of LOCAL_WORLD_SIZE/],
  [{ ...TWO_HOSTS.plain, LOCAL_WORLD_SIZE: '5' }, /LOCAL_WORLD_SIZE gives 5.* 4 of WORLD_SIZE/],
  [{ RANK: '0', WORLD_SIZE: 'two' }, /WORLD_SIZE must be a whole number of at least 1.*"two"/],
  [{ RANK: '0', WORLD_SIZE: '0' }, /WORLD_SIZE must be a whole number/],
  [{ RANK: '-1', WORLD_SIZE: '2' }, /RANK must be a whole number/],
  [{ RANK: '0', WORLD_SIZE: '2.5' }, /WORLD_SIZE must be a whole number/],
  [{ ...TWO_HOSTS.plain, MASTER_PORT: '70000' }, /MASTER_PORT must be .* 1 to 65535/],
  [{ ...TWO_HOSTS.paddle, PADDLE_MASTER: 'n1' }, /PADDLE_MASTER must be host:port/],
  [{ ...TWO_HOSTS.fleetrun, PADDLE_TRAINER_ENDPOINTS: 'n1:1' }, /an entry for rank 3/],
  [{ ...TWO_HOSTS.slurm, SLURM_STEP_TASKS_PER_NODE: '2' }, /SLURM_STEP_TASKS_PER_NODE must be/],
])('%j is refused', (env, message) => {
  expect(() => placement({ ...TOKEN, ...env })).toThrow(
    expect.objectContaining({
      code: 'ERR_INVALID_ARGUMENT',
      message: expect.stringMatching(message),
    }),
  );
});

test.each([
  [{ RANK: '0', WORLD_SIZE: '4', LOCAL_WORLD_SIZE: '2' }, /MASTER_ADDR.*TOKEN=.*the gloo backend/s],
  [{ WORLD_SIZE: '4', MASTER_ADDR: 'n0' }, /needs RANK.*MASTER_PORT.*TOKEN=.*the gloo backend/s],
])('the error for %j lists all that a job of several hosts lacks', (env, message) => {
  expect(() => placement(env, 'cpu')).toThrow(
    expect.objectContaining({
      code: 'ERR_INVALID_ARGUMENT',
      message: expect.stringMatching(message),
    }),
  );
});
