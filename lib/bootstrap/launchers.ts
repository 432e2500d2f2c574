import { MAX_PORT, type Sourced, type Variables } from './variables.js';
import { addon } from '../addon/index.js';
import { invalidArgument } from '../common/errors.js';
import { statusOf } from '../common/system.js';

/** How `collectives run` gives its ranks the identity, and secret, of one attempt at a job. */
export const JOB_VARIABLE = 'COLLECTIVES_INTERNAL_JOB';

/** What one launcher tells its processes. Of a list of variables, the first that is set counts. */
export interface Launcher {
  name: string;
  /** Any of these gives the launcher away... */
  detectedBy: string[];
  /** ...unless this holds. */
  unless?: (vars: Variables) => boolean;
  rank: string[];
  size: string[];
  localRank: string[];
  localSize: string[];
  /** Works out the local rank and size, where no variable simply holds them. */
  deriveLocal?: (vars: Variables, rank: number) => Local | undefined;
  /** Hosts meet through this MPI, and need no `address`. */
  mpi?: 'openmpi' | 'mpich';
  /** Where rank 0 can listen. */
  address?: (vars: Variables) => { host?: string; port?: number };
  /** The variables that a job lacks when it has no address or identity. */
  needs: string;
  /** Variables that tell this job from others, and are the same on all its hosts. */
  identity: string[];
  /** More of the same that holds only within one host. */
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

/** Launchers nest, so the innermost comes first. */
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
    // Each host counts its own restarts.
    localIdentity: (vars) => vars.text('TORCHELASTIC_RESTART_COUNT'),
    address(vars) {
      // The agent's store holds MASTER_PORT itself.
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
    // Version 4's namespace has only 16 bits that differ between jobs; the last is a random key.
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
    // An Indexed Job, or else what is left of a job's variables, which must not pass for no job.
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

/** The 2021 launcher gives only every rank's endpoint. */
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

/** Hydra has no variable for the job, but a host's ranks all descend from one proxy. */
function hydraProxy(vars: Variables): string | undefined {
  // Ancestry is asked first: wrappers such as npx close PMI_FD, and its number is then reused.
  for (let pid = process.ppid; pid > 0;) {
    const status = statusOf(pid);
    if (status?.command === 'hydra_pmi_proxy') return `proxy ${pid}`;
    pid = status?.parent ?? 0;
  }
  const fd = vars.integer(['PMI_FD'], 0);
  const peer = fd && addon().peerOf(fd.value);
  return peer && `proxy ${peer.pid}`;
}

/** The shell of `sbatch` or `salloc` has no step, or one of the reserved numbers at the top. */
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
  // The first host of a list such as `rack[1-2]n[01-04,07],spare`.
  const nodes = vars.text('SLURM_STEP_NODELIST');
  const first = nodes?.replace(/\[(\d+)[^\]]*\]/g, '$1').split(',')[0];
  // Slurm gives no port. This one differs between steps, and is below the ephemeral range.
  const number = (name: string) => vars.integer([name], 0, 2 ** 32)?.value ?? 0;
  const derived = 20000 + ((number('SLURM_JOB_ID') * 101 + number('SLURM_STEP_ID')) % 9000);
  const { host = first, port = derived } = masterAddress(vars);
  return { host, port };
}
