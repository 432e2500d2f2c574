// The launchers that are recognised, and the environment variables that each sets. To support
// another, add an entry to LAUNCHERS.
import { type Address, parseAddress } from './address.js';
import * as slurm from './slurm.js';
import { MAX_PORT, type Sourced, type Variables } from './variables.js';

import type { Launch } from '../vendors/types.js';
import { addon } from '../addon/index.js';
import { invalidArgument } from '../common/errors.js';
import { HYDRA_DAEMON, lineage, processIdentity } from '../common/procfs.js';

/**
 * `collectives run` sets this variable to a value that identifies one attempt at a job and is also
 * its secret.
 */
export const JOB_VARIABLE = 'COLLECTIVES_INTERNAL_JOB';

/**
 * What one launcher tells its processes. In each list of variables for a rank or a size, the first
 * that is set counts.
 */
export interface Launcher {
  name: string;
  /** The launcher is detected if any of these variables is set, subject to `unless`. */
  detectedBy: string[];
  /** Rules the launcher out when another one has set the same variables. */
  unless?: (vars: Variables) => unknown;
  /** Matches the name of the launcher's process that starts the ranks. */
  daemon?: RegExp;
  /** Set if the variables come from a script or an image, and not from any one program. */
  isHandSet?: true;
  rank: string[];
  size: string[];
  /** Tells whether MPI can give the size, when no variable does. */
  sizeIsInMpi?: (vars: Variables) => boolean;
  localRank: string[];
  localSize: string[];
  /** Works out the local rank and size, where no variable simply holds them. */
  deriveLocal?: (vars: Variables, rank: number) => Local | undefined;
  /** Returns what the launcher offers MPI, through which rank 0 can send its address to others. */
  mpi?: (vars: Variables) => Launch['mpi'];
  /** Returns the address at which rank 0 can listen. */
  address?: (vars: Variables) => Master;
  /** The variables that the error asks for when the job has no address or no identity. */
  needs: string;
  /** Variables that tell this job from others, and are the same on all its hosts. */
  identity: string[];
  /** Like `identity`, but the value need only be the same within one host. */
  localIdentity?: (vars: Variables) => string | undefined;
  /** The variable that holds the secret, if not COLLECTIVES_TOKEN. */
  secret?: string;
}

/** Rank 0 is on one of `hosts`. */
export interface Master {
  hosts: string[];
  port?: number;
}

interface Local {
  rank?: Sourced<number>;
  size: Sourced<number>;
}

const TORCH_STYLE = {
  rank: ['RANK'],
  size: ['WORLD_SIZE'],
  localRank: ['LOCAL_RANK'],
  localSize: ['LOCAL_WORLD_SIZE'],
  address: masterAddress,
  needs: 'MASTER_ADDR and MASTER_PORT',
  identity: [],
};

const PMIX = {
  needs: 'PMIX_NAMESPACE',
  // The namespace is made of a process id, which two containers may share. The daemon's address has
  // a port, which they cannot.
  localIdentity: (vars: Variables) => vars.text('PMIX_SERVER_URI2'),
};

const PARTIAL = ['WORLD_SIZE', 'LOCAL_RANK', 'LOCAL_WORLD_SIZE'];

export const HAND_SET: Launcher = {
  ...TORCH_STYLE,
  name: 'RANK and WORLD_SIZE',
  detectedBy: ['RANK'],
  isHandSet: true,
};

export const UNREADABLE_SIZES = ['FLUX_JOB_SIZE', 'MV2_COMM_WORLD_SIZE', 'HOROVOD_SIZE'];

/**
 * The ranks of a launcher that cannot be read must not each run alone. These variables are those of
 * Cray's PALS and ALPS, Flux, MVAPICH's mpirun_rsh and Horovod.
 */
export const UNREADABLE: Launcher = {
  ...HAND_SET,
  detectedBy: [
    'PALS_RANKID',
    'ALPS_APP_PE',
    'FLUX_TASK_RANK',
    'MV2_COMM_WORLD_RANK',
    'HOROVOD_RANK',
  ],
  size: ['WORLD_SIZE', ...UNREADABLE_SIZES],
};

export const SLURM: Launcher = {
  name: 'Slurm',
  detectedBy: ['SLURM_STEP_ID'],
  unless: (vars) => !slurm.inStep(vars),
  daemon: slurm.STEP_DAEMON,
  rank: ['SLURM_PROCID'],
  size: ['SLURM_STEP_NUM_TASKS', 'SLURM_NTASKS'],
  localRank: ['SLURM_LOCALID'],
  localSize: [],
  deriveLocal(vars) {
    const size = slurm.tasksOnNode(vars);
    return size && { size };
  },
  mpi: slurm.mpiPlugin,
  address(vars) {
    const { hosts, port = slurm.stepPort(vars) } = masterAddress(vars);
    return { hosts: hosts.length > 0 ? hosts : slurm.nodesOfTaskZero(vars), port };
  },
  needs: 'SLURM_STEP_NODELIST',
  identity: slurm.STEP_IDENTITY,
};

/**
 * One launcher may run inside another, as torchrun does under Slurm, and its processes then see the
 * variables of both. Those that are usually the inner one come first. detect.ts has the exceptions.
 */
export const LAUNCHERS: readonly Launcher[] = [
  {
    ...TORCH_STYLE,
    name: 'collectives run',
    detectedBy: [JOB_VARIABLE],
    identity: [JOB_VARIABLE],
    secret: JOB_VARIABLE,
  },
  {
    ...TORCH_STYLE,
    name: 'torchrun',
    detectedBy: ['TORCHELASTIC_RUN_ID'],
    identity: ['TORCHELASTIC_RUN_ID'],
    // Each host counts its own restarts, so the count cannot identify a job across hosts.
    localIdentity: (vars) => vars.text('TORCHELASTIC_RESTART_COUNT'),
    address(vars) {
      // torchrun's own store listens on MASTER_PORT, so the rendezvous takes the port next to it.
      const { hosts, port } = masterAddress(vars);
      return { hosts, port: port && (port < MAX_PORT ? port + 1 : port - 1) };
    },
  },
  {
    name: 'Paddle',
    detectedBy: ['PADDLE_TRAINER_ID', 'PADDLE_GLOBAL_RANK', 'PADDLE_TRAINER_ENDPOINTS'],
    rank: ['PADDLE_TRAINER_ID', 'PADDLE_GLOBAL_RANK'],
    size: ['PADDLE_TRAINERS_NUM', 'PADDLE_GLOBAL_SIZE'],
    localRank: ['PADDLE_LOCAL_RANK', 'PADDLE_RANK_IN_NODE'],
    localSize: ['PADDLE_LOCAL_SIZE'],
    deriveLocal: paddleLocal,
    address(vars) {
      const found = vars.find('PADDLE_MASTER', 'PADDLE_TRAINER_ENDPOINTS');
      const [first] = found ? endpoints(found) : [];
      return { hosts: first ? [first.host] : [], port: first?.port };
    },
    needs: 'PADDLE_MASTER or PADDLE_TRAINER_ENDPOINTS',
    identity: ['PADDLE_TRAINER_ENDPOINTS'],
  },
  {
    ...PMIX,
    name: 'Open MPI',
    detectedBy: ['OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE'],
    daemon: /^(mpi(run|exec).*|orte(run|d)|prte(run|d)?)$/,
    rank: ['OMPI_COMM_WORLD_RANK'],
    size: ['OMPI_COMM_WORLD_SIZE'],
    localRank: ['OMPI_COMM_WORLD_LOCAL_RANK'],
    localSize: ['OMPI_COMM_WORLD_LOCAL_SIZE'],
    mpi: () => 'openmpi',
    // In Open MPI 4, only 16 bits of the namespace differ between jobs. The second variable is a
    // random key, which makes a clash unlikely.
    identity: ['PMIX_NAMESPACE', 'OMPI_MCA_orte_precondition_transports'],
  },
  {
    name: 'MPICH',
    detectedBy: ['PMI_RANK', 'PMI_SIZE', 'PMI_ID'],
    unless: isPmiOfSlurm,
    daemon: HYDRA_DAEMON,
    rank: ['PMI_RANK', 'PMI_ID'],
    size: ['PMI_SIZE'],
    // With -pmi-port, Hydra sets this in place of PMI_FD, and no size.
    sizeIsInMpi: (vars) => vars.find('PMI_PORT') !== undefined,
    localRank: ['MPI_LOCALRANKID'],
    localSize: ['MPI_LOCALNRANKS'],
    mpi: () => 'mpich',
    needs: 'PMI_FD',
    identity: [],
    localIdentity: hydraDaemon,
  },
  HAND_SET,
  {
    ...PMIX,
    name: 'a PMIx launcher',
    detectedBy: ['PMIX_RANK'],
    unless: (vars) =>
      vars.find('OMPI_COMM_WORLD_RANK') ||
      (vars.find('SLURM_STEP_ID') && !vars.find('PRTE_LAUNCHED')),
    rank: ['PMIX_RANK'],
    size: [],
    sizeIsInMpi: () => true,
    localRank: [],
    localSize: [],
    mpi: () => 'pmix',
    identity: ['PMIX_NAMESPACE'],
  },
  SLURM,
  {
    // This matches a Kubernetes Indexed Job. It also catches an incomplete set of variables, which
    // must be an error rather than silently run as a job of one rank.
    ...HAND_SET,
    detectedBy: [...PARTIAL, 'MASTER_ADDR'],
    // A batch script exports the address for the steps that it will start.
    unless: (vars) => vars.find('SLURM_JOB_ID') && !vars.find(...PARTIAL),
    rank: ['RANK', 'JOB_COMPLETION_INDEX'],
  },
  UNREADABLE,
];

/** A malformed address is passed on as it is, since a job on one host has no use for it. */
function masterAddress(vars: Variables): Master {
  const text = vars.text('MASTER_ADDR');
  const { host = text, port } = parseAddress(text ?? '') ?? {};
  return { hosts: host ? [host] : [], port: vars.port('MASTER_PORT') ?? port };
}

function endpoints({ value, source }: Sourced<string>): Address[] {
  return value.split(',').map((endpoint) => {
    // An endpoint always ends in a port, so an IPv6 address before it needs no brackets.
    const address = parseAddress(endpoint.trim().replace(/^([^[/]*:[^/]*):(\d+)$/, '[$1]:$2'));
    if (address?.port) return address;
    throw invalidArgument(source, 'host:port, or several with commas between', value);
  });
}

/** Paddle's launcher of 2021 sets no local rank or size, so they are counted from the endpoints. */
function paddleLocal(vars: Variables, rank: number): Local | undefined {
  const found = vars.find('PADDLE_TRAINER_ENDPOINTS');
  if (!found) return undefined;
  const { source } = found;
  const hosts = endpoints(found).map(({ host }) => host);
  if (rank >= hosts.length) {
    throw invalidArgument(source, `a list with an entry for rank ${rank}`, found.value);
  }
  const countHere = (list: string[]) => list.filter((host) => host === hosts[rank]).length;
  return {
    rank: { value: countHere(hosts.slice(0, rank)), source },
    size: { value: countHere(hosts), source },
  };
}

/**
 * Hydra sets no variable that identifies the job. All the ranks of one host descend from one daemon,
 * which serves instead, unless a container hides it.
 */
function hydraDaemon(vars: Variables): string | undefined {
  // The ancestors are searched before PMI_FD is tried, because wrappers such as npx close that
  // descriptor, and its number may then belong to something else.
  const fd = vars.integer(['PMI_FD'], 0);
  const daemon =
    lineage().find(({ command }) => HYDRA_DAEMON.test(command)) ??
    (fd && addon().peerCredentials(fd.value));
  return daemon?.pid ? processIdentity(daemon.pid) : undefined;
}

/** `srun --mpi=pmi2` sets the same variables as Hydra, apart from the local ones. */
function isPmiOfSlurm(vars: Variables): boolean {
  if (!vars.find('SLURM_STEP_ID') || vars.find('MPI_LOCALNRANKS')) return false;
  const size = vars.text('PMI_SIZE');
  return size === undefined || size === vars.text(...SLURM.size);
}
