// The launchers that are recognised, and the environment variables that each sets. To support
// another, add an entry to LAUNCHERS.
import { MAX_PORT, type Sourced, type Variables } from './variables.js';
import { addon } from '../addon/index.js';
import { invalidArgument } from '../common/errors.js';
import { statusOf } from '../common/system.js';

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
  unless?: (vars: Variables) => boolean;
  rank: string[];
  size: string[];
  localRank: string[];
  localSize: string[];
  /** Works out the local rank and size, where no variable simply holds them. */
  deriveLocal?: (vars: Variables, rank: number) => Local | undefined;
  /** The MPI through which rank 0 sends its address to other hosts. It makes `address` needless. */
  mpi?: 'openmpi' | 'mpich';
  /** Returns the address at which rank 0 can listen. */
  address?: (vars: Variables) => { host?: string; port?: number };
  /** The variables that the error asks for when the job has no address or no identity. */
  needs: string;
  /** Variables that tell this job from others, and are the same on all its hosts. */
  identity: string[];
  /** Like `identity`, but the value need only be the same within one host. */
  localIdentity?: (vars: Variables) => string | undefined;
  /** The variable that holds the secret, if not COLLECTIVES_TOKEN. */
  secret?: string;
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

/**
 * The first entry that is detected wins. One launcher may run inside another, as torchrun does
 * under Slurm, and its processes then see the variables of both. So inner launchers come first.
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
      const { host, port } = masterAddress(vars);
      return { host, port: port && (port < MAX_PORT ? port + 1 : port - 1) };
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
      return (found && endpoints(found)[0]) ?? {};
    },
    needs: 'PADDLE_MASTER or PADDLE_TRAINER_ENDPOINTS',
    identity: ['PADDLE_TRAINER_ENDPOINTS'],
  },
  {
    name: 'Open MPI',
    detectedBy: ['OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE'],
    rank: ['OMPI_COMM_WORLD_RANK'],
    size: ['OMPI_COMM_WORLD_SIZE'],
    localRank: ['OMPI_COMM_WORLD_LOCAL_RANK'],
    localSize: ['OMPI_COMM_WORLD_LOCAL_SIZE'],
    mpi: 'openmpi',
    needs: 'PMIX_NAMESPACE',
    // In Open MPI 4, only 16 bits of the namespace differ between jobs. The second variable is a
    // random key, which makes a clash unlikely.
    identity: ['PMIX_NAMESPACE', 'OMPI_MCA_orte_precondition_transports'],
  },
  {
    name: 'MPICH',
    detectedBy: ['PMI_RANK', 'PMI_SIZE', 'PMI_ID'],
    // `srun --mpi=pmi2` sets these too.
    unless: (vars) => inSlurmStep(vars) && !vars.find('MPI_LOCALNRANKS'),
    rank: ['PMI_RANK', 'PMI_ID'],
    size: ['PMI_SIZE'],
    localRank: ['MPI_LOCALRANKID'],
    localSize: ['MPI_LOCALNRANKS'],
    mpi: 'mpich',
    needs: 'PMI_FD',
    identity: [],
    localIdentity: hydraProxy,
  },
  { ...TORCH_STYLE, name: 'RANK and WORLD_SIZE', detectedBy: ['RANK'] },
  {
    name: 'Slurm',
    detectedBy: ['SLURM_STEP_ID'],
    unless: (vars) => !inSlurmStep(vars),
    rank: ['SLURM_PROCID'],
    size: ['SLURM_STEP_NUM_TASKS', 'SLURM_NTASKS'],
    localRank: ['SLURM_LOCALID'],
    localSize: [],
    deriveLocal: slurmLocal,
    address: slurmAddress,
    needs: 'SLURM_STEP_NODELIST',
    identity: ['SLURM_JOB_ID', 'SLURM_STEP_ID', 'SLURM_RESTART_COUNT'],
  },
  {
    // This matches a Kubernetes Indexed Job. It also catches an incomplete set of variables, which
    // must be an error rather than silently run as a job of one rank.
    ...TORCH_STYLE,
    name: 'RANK and WORLD_SIZE',
    detectedBy: ['WORLD_SIZE', 'LOCAL_RANK', 'LOCAL_WORLD_SIZE', 'MASTER_ADDR'],
    rank: ['RANK', 'JOB_COMPLETION_INDEX'],
  },
];

function masterAddress(vars: Variables) {
  return { host: vars.text('MASTER_ADDR'), port: vars.port('MASTER_PORT') };
}

function endpoints({ value, source }: Sourced<string>): { host: string; port: number }[] {
  return value.split(',').map((endpoint) => {
    const [, host, port] = /^\[?(.+?)\]?:(\d+)$/.exec(endpoint.trim()) ?? [];
    if (host && Number(port) >= 1 && Number(port) <= MAX_PORT) return { host, port: Number(port) };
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
 * MPICH's launcher, Hydra, sets no variable that identifies the job. All the ranks of one host
 * descend from one proxy process, so its pid serves instead.
 */
function hydraProxy(vars: Variables): string | undefined {
  // The ancestors are searched before PMI_FD is tried, because wrappers such as npx close that
  // descriptor, and its number may then belong to something else.
  for (let pid = process.ppid; pid > 0;) {
    const status = statusOf(pid);
    if (status?.command === 'hydra_pmi_proxy') return `proxy ${pid}`;
    pid = status?.parent ?? 0;
  }
  const fd = vars.integer(['PMI_FD'], 0);
  const peer = fd && addon().peerCredentials(fd.value);
  return peer && `proxy ${peer.pid}`;
}

/**
 * Tells whether `srun` started this process. The shell of `sbatch` or `salloc` also has Slurm's
 * variables, but its step id is unset, or is one of the reserved numbers just below 2^32.
 */
function inSlurmStep(vars: Variables): boolean {
  const step = Number(vars.text('SLURM_STEP_ID'));
  return step >= 0 && step < 0xfffffff0;
}

/** Reads this node's entry in a list such as `2(x3),1`. */
function slurmLocal(vars: Variables): Local | undefined {
  const found = vars.find('SLURM_STEP_TASKS_PER_NODE');
  let node = vars.integer(['SLURM_NODEID'], 0)?.value;
  if (!found || node === undefined) return undefined;
  for (const entry of found.value.split(',')) {
    const [, tasks, repeats = 1] = /^(\d+)(?:\(x(\d+)\))?$/.exec(entry) ?? [];
    if (!tasks) break;
    node -= Number(repeats);
    if (node < 0) return { size: { value: Number(tasks), source: found.source } };
  }
  const expected = 'a list such as 2(x3),1 with an entry for SLURM_NODEID';
  throw invalidArgument(found.source, expected, found.value);
}

function slurmAddress(vars: Variables) {
  // Rank 0 runs on the first host of a list such as `rack[1-2]n[01-04,07],spare`.
  const nodes = vars.text('SLURM_STEP_NODELIST');
  const first = nodes?.replace(/\[(\d+)[^\]]*\]/g, '$1').split(',')[0];
  // Slurm gives no port. This one differs between steps, and is below the ephemeral range.
  const number = (name: string) => vars.integer([name], 0, 2 ** 32)?.value ?? 0;
  const derived = 20000 + ((number('SLURM_JOB_ID') * 101 + number('SLURM_STEP_ID')) % 9000);
  const { host = first, port = derived } = masterAddress(vars);
  return { host, port };
}
