// Other people's programs that tests and benchmarks run: found on this machine, or installed from
// conda-forge into ~/.cache/node-collectives-dev, which every clone shares (or into the folder that
// COLLECTIVES_INTERNAL_PROGRAMS names).
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

const CACHE =
  process.env.COLLECTIVES_INTERNAL_PROGRAMS ??
  join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'node-collectives-dev');
const COMPLETE = '.complete';

const PACKAGES = {
  openmpi5: ['openmpi=5'],
  mpich5: ['mpich=5'],
  intelmpi: ['impi_rt'],
  mvapich: ['mvapich'],
  pytorch: ['pytorch-cpu'],
  nccl: ['nccl=2.32', 'cuda-cudart-dev', 'cuda-driver-dev', 'cuda-crt'],
  // Only its header is needed, and its dependencies are large.
  oldNccl: ['--no-deps', 'nccl=2.14'],
  gcc8: ['gxx_linux-64=8.5', 'sysroot_linux-64=2.28'],
};

/** The programs that the benchmarks use. */
export const INSTALLABLE = ['openmpi5', 'mpich5', 'pytorch'];

/** The first executable of that name on PATH, or undefined. */
export function onPath(command) {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, command))
    .find((path) => existsSync(path));
}

/** A program that installs from conda-forge, or undefined. */
export function condaClient() {
  return onPath('micromamba') ?? onPath('mamba') ?? onPath('conda');
}

/** The prefix of an environment that is already installed, or undefined. */
export function findPrefix(name) {
  const prefix = join(CACHE, name);
  return existsSync(join(prefix, COMPLETE)) ? realpathSync(prefix) : undefined;
}

/**
 * The prefix of an environment, installing it first if need be; undefined without a conda client.
 * This downloads, so `npm test` never calls it.
 */
export function installPrefix(name, packages = PACKAGES[name]) {
  const client = condaClient();
  if (findPrefix(name) === undefined && client !== undefined) {
    mkdirSync(CACHE, { recursive: true });
    const prefix = join(realpathSync(CACHE), name);
    const create = [client, 'create', '-qy', '-p', prefix, '--override-channels'];
    // Test files run side by side, so one installs while the others wait.
    const once = 'test -e "$0" || { "$@" && touch "$0"; }';
    const locked = [`${prefix}.lock`, 'sh', '-c', once, join(prefix, COMPLETE)];
    execFileSync('flock', [...locked, ...create, '-c', 'conda-forge', ...packages]);
  }
  return findPrefix(name);
}

const FAMILIES = {
  openmpi: {
    // Open MPI's TCP transports skip loopback unless told to use it. Version 5's launcher does not
    // accept that setting, but on one host it has no daemon to talk to.
    flags: ['--oversubscribe', '--bind-to', 'none'],
    env: {
      OMPI_ALLOW_RUN_AS_ROOT: '1',
      OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: '1',
      OMPI_MCA_btl_tcp_if_include: 'lo',
      OMPI_MCA_oob_tcp_if_include: 'lo',
      UCX_NET_DEVICES: 'lo',
      FI_TCP_IFACE: 'lo',
    },
  },
  mpich: {
    flags: ['-hosts', '127.0.0.1', '-localhost', '127.0.0.1'],
    env: { UCX_NET_DEVICES: 'lo', FI_TCP_IFACE: 'lo', FI_SOCKETS_IFACE: 'lo' },
  },
};

function describeMpi(name, family, mpirun, mpicc) {
  if (mpirun === undefined || !existsSync(mpirun)) return undefined;
  const { flags, env } = FAMILIES[family];
  return {
    name,
    family,
    mpirun,
    /** Undefined where only the run-time files are installed. */
    mpicc: mpicc !== undefined && existsSync(mpicc) ? mpicc : undefined,
    /** Variables that keep the job on loopback, and let root start it. */
    env: { ...env, OMPI_CC: 'cc', MPICH_CC: 'cc' },
    /** The start of a command line that runs this many ranks, on any number of cores. */
    command: (ranks) => [mpirun, ...flags, '-n', String(ranks)],
  };
}

/** The Open MPI of the operating system, or undefined. */
export function systemOpenMpi() {
  return describeMpi('openmpi', 'openmpi', onPath('mpirun.openmpi'), onPath('mpicc.openmpi'));
}

/** The MPICH of the operating system, or undefined. */
export function systemMpich() {
  return describeMpi('mpich', 'mpich', onPath('mpirun.mpich'), onPath('mpicc.mpich'));
}

/** One of the MPIs above, or undefined. Pass `installPrefix` to have it installed if missing. */
export function condaMpi(name, locate = findPrefix) {
  const prefix = locate(name);
  if (prefix === undefined) return undefined;
  const family = name.startsWith('openmpi') ? 'openmpi' : 'mpich';
  const mpi = describeMpi(name, family, join(prefix, 'bin/mpirun'), join(prefix, 'bin/mpicc'));
  // Intel's mpirun is a script that runs the first mpiexec.hydra on PATH, whoever's it is.
  const PATH = join(prefix, 'bin') + delimiter + process.env.PATH;
  return name === 'intelmpi' && mpi ? { ...mpi, env: { ...mpi.env, PATH } } : mpi;
}

/** Every MPI that is installed. */
export function installedMpis() {
  return [systemOpenMpi(), condaMpi('openmpi5'), condaMpi('mpich5')].filter(Boolean);
}

/** PyTorch's programs, or undefined. Pass `installPrefix` to have it installed if missing. */
export function pytorch(locate = findPrefix) {
  const prefix = locate('pytorch');
  if (prefix === undefined) return undefined;
  return {
    python: join(prefix, 'bin/python'),
    torchrun: join(prefix, 'bin/torchrun'),
    env: { GLOO_SOCKET_IFNAME: 'lo' },
  };
}
