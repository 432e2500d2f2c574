// What each launcher sets for rank `rank` of four, on one host or on two hosts of two.
type Variables = Record<string, string>;

export function launcherVariables(rank: number, hosts: 1 | 2, port: number) {
  const perHost = 4 / hosts;
  const [local, node] = [rank % perHost, Math.floor(rank / perHost)];
  const endpoints = [0, 1, 2, 3].map(
    (each) => `127.0.0.${1 + Math.floor(each / perHost)}:${port + each}`,
  );
  const plain = {
    RANK: `${rank}`,
    WORLD_SIZE: '4',
    LOCAL_RANK: `${local}`,
    LOCAL_WORLD_SIZE: `${perHost}`,
    MASTER_ADDR: '127.0.0.1',
    MASTER_PORT: `${port}`,
  };
  const fleetrun = {
    PADDLE_TRAINER_ID: `${rank}`,
    PADDLE_TRAINERS_NUM: '4',
    PADDLE_TRAINER_ENDPOINTS: endpoints.join(','),
    PADDLE_CURRENT_ENDPOINT: `${endpoints[rank]}`,
  };
  return {
    plain,
    // torchrun's agent listens on MASTER_PORT, so the ranks use the next port.
    torchrun: { ...plain, MASTER_PORT: `${port - 1}`, TORCHELASTIC_RUN_ID: 'none' },
    fleetrun,
    paddle: {
      ...fleetrun,
      PADDLE_MASTER: `127.0.0.1:${port}`,
      PADDLE_GLOBAL_RANK: `${rank}`,
      PADDLE_GLOBAL_SIZE: '4',
      PADDLE_LOCAL_RANK: `${local}`,
      PADDLE_LOCAL_SIZE: `${perHost}`,
    },
    slurm: {
      SLURM_JOB_ID: '4242',
      SLURM_STEP_ID: '0',
      SLURM_PROCID: `${rank}`,
      SLURM_NTASKS: '64',
      SLURM_STEP_NUM_TASKS: '4',
      SLURM_LOCALID: `${local}`,
      SLURM_NODEID: `${node}`,
      SLURM_STEP_TASKS_PER_NODE: hosts === 1 ? '4' : '2(x2)',
      SLURM_STEP_NODELIST: hosts === 1 ? '127.0.0.1' : '127.0.0.[1-2]',
      COLLECTIVES_PORT: `${port}`,
    },
  } satisfies Record<string, Variables>;
}

export const LAUNCHER_NAMES = ['plain', 'torchrun', 'fleetrun', 'paddle', 'slurm'] as const;
