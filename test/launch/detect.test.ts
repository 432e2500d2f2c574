// Which of several launchers' variables a process goes by.
import { expect, test } from 'vitest';
import { detectLauncher } from '../../dist/bootstrap/detect.js';
import { Variables } from '../../dist/bootstrap/variables.js';
import { launcherVariables } from './variables.js';

type Env = Record<string, string>;

const { slurm, torchrun, paddle, plain } = launcherVariables(1, 1, 6000);
const openMpi = { OMPI_COMM_WORLD_RANK: '1', OMPI_COMM_WORLD_SIZE: '2' };
const hydra = { PMI_RANK: '1', PMI_SIZE: '2', MPI_LOCALNRANKS: '2' };
const alone = { RANK: '0', WORLD_SIZE: '1' };
const ours = { ...alone, COLLECTIVES_INTERNAL_JOB: 'secret' };
const HAND_SET = 'RANK and WORLD_SIZE';

/** Each process, from the outermost, with the variables that it adds for its child. */
function launcherUnder(...processes: [command: string, sets: Env][]) {
  let env: Env = {};
  const ancestors = [...processes, ['node', {}] as const].map(([command, sets]) => {
    // Slurm's daemon does not descend from srun, and only passes its variables on.
    const ancestor = { pid: 0, command, words: [], env: command === 'slurmstepd' ? {} : env };
    env = { ...env, ...sets };
    return ancestor;
  });
  return detectLauncher(new Variables(env), () => ancestors.toReversed())?.name;
}

test.each<[string, string, ...[string, Env][]]>([
  ['ours under srun', 'collectives run', ['slurmstepd', slurm], ['node', ours]],
  ['torchrun under srun', 'torchrun', ['slurmstepd', slurm], ['python', { ...torchrun, ...alone }]],
  ['torchrun under ours', 'torchrun', ['node', ours], ['python', torchrun]],
  ['mpirun under ours', 'Open MPI', ['node', ours], ['sh', {}], ['mpirun', openMpi]],
  ['Hydra under srun', 'MPICH', ['slurmstepd', slurm], ['hydra_pmi_proxy', hydra]],
  ['Hydra under torchrun', 'MPICH', ['python', torchrun], ['hydra_pmi_proxy', hydra]],
  ['Hydra, which sends variables on', 'MPICH', ['hydra_pmi_proxy', { ...paddle, ...hydra }]],
  ['srun with RANK preset', 'Slurm', ['bash', alone], ['slurmstepd', slurm]],
  ['srun with an image that sets RANK', 'Slurm', ['slurmstepd', slurm], ['apptainer', alone]],
  ["srun with the batch shell's RANK", 'Slurm', ['bash', plain], ['slurmstepd', slurm]],
  ['srun that runs half a job', HAND_SET, ['slurmstepd', { ...slurm, ...plain, WORLD_SIZE: '8' }]],
  [
    "a script that copies mpirun's numbers",
    'Open MPI',
    ['mpirun', openMpi],
    ['sh', { RANK: '1', WORLD_SIZE: '2' }],
  ],
  ['a script that starts its own ranks', HAND_SET, ['mpirun', openMpi], ['sh', plain]],
  [
    'a script on a platform that presets Paddle',
    HAND_SET,
    ['init', { PADDLE_TRAINER_ID: '0', PADDLE_TRAINERS_NUM: '1' }],
    ['sh', plain],
  ],
  [
    'mpirun -n 1 in a pod of a larger job',
    'Open MPI',
    ['init', plain],
    ['mpirun', { OMPI_COMM_WORLD_RANK: '0', OMPI_COMM_WORLD_SIZE: '1' }],
  ],
  [
    'prterun under salloc',
    'a PMIx launcher',
    ['slurmstepd', slurm],
    ['prted', { PMIX_RANK: '1', PRTE_LAUNCHED: '1' }],
  ],
])('%s is %s', (_, expected, ...processes) => {
  expect(launcherUnder(...processes)).toBe(expected);
});

test('a job of one does not hide an inner launcher that cannot be read', () => {
  const flux = { FLUX_TASK_RANK: '1', FLUX_JOB_SIZE: '2' };
  const oneTask = { ...slurm, SLURM_PROCID: '0', SLURM_STEP_NUM_TASKS: '1' };
  expect(() => launcherUnder(['bash', alone], ['flux-shell', flux])).toThrow('FLUX_TASK_RANK');
  expect(() => launcherUnder(['slurmstepd', oneTask], ['flux-shell', flux])).toThrow(
    'FLUX_TASK_RANK',
  );
  expect(launcherUnder(['flux-shell', flux], ['node', ours])).toBe('collectives run');
  expect(launcherUnder(['bash', alone], ['flux-shell', flux], ['sh', plain])).toBe(HAND_SET);
});
