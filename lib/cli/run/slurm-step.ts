// What a launcher that `srun` has started takes from its job step.
import { LAUNCHERS, SLURM } from '../../bootstrap/launchers.js';
import { inStep, STEP_IDENTITY, stepNodes, stepPort } from '../../bootstrap/slurm.js';
import type { Variables } from '../../bootstrap/variables.js';
import { CollectiveError } from '../../common/errors.js';
import type { LaunchOptions } from './options.js';
import { printNotice } from './output.js';

interface StepPlace {
  nodeRank?: number;
  address?: string;
  port: number;
  identity: unknown[];
}

/** Fills in for `--node-rank` and `--master-addr`, if `--nnodes` comes without one of them. */
export function placeInStep(options: LaunchOptions, vars: Variables): StepPlace | undefined {
  const { nnodes = 1, nodeRank, masterAddr, ips } = options;
  const isComplete = ips || (nodeRank !== undefined && masterAddr !== undefined);
  if (nnodes === 1 || isComplete || !inStep(vars)) return undefined;
  const { nodes, tasks } = shapeOfStep(vars);
  if (nodes !== nnodes || tasks !== nnodes) {
    throw new CollectiveError(
      'ERR_INVALID_ARGUMENT',
      `--nnodes ${nnodes} needs one launcher on each of ${nnodes} nodes, but srun has started ${tasks} on ${nodes}. ` +
        `Use srun --nodes ${nnodes} --ntasks-per-node 1, or give --node-rank and --master-addr`,
    );
  }
  return {
    nodeRank: vars.integer(['SLURM_NODEID'], 0)?.value,
    address: stepNodes(vars, 1)[0],
    port: stepPort(vars),
    identity: STEP_IDENTITY.map((name) => vars.text(name)),
  };
}

/** `--nnodes 1` says that separate jobs are meant. */
export async function warnOfSeparateJobs(
  { nnodes, ips }: LaunchOptions,
  vars: Variables,
): Promise<void> {
  if (nnodes || ips) return;
  const { nodes, tasks } = inStep(vars) ? shapeOfStep(vars) : { nodes: 1, tasks: 1 };
  if (tasks === 1) return warnUnderMpirun(vars);
  const fix =
    tasks === nodes
      ? `add --nnodes ${nodes}`
      : 'let srun start node itself, or start one launcher on each node with --nnodes';
  await printNotice(
    `warning: srun has started ${tasks} launchers, and each runs a separate job. For one job, ${fix}. ` +
      'To keep them separate without this warning, add --nnodes 1',
  );
}

/** Not every MPI launcher gives a size, but a rank above 0 shows that there are several. */
async function warnUnderMpirun(vars: Variables): Promise<void> {
  const names = LAUNCHERS.flatMap((it) => (it.mpi && it !== SLURM ? it.rank : []));
  const rank = vars.find(...names);
  if (!rank || rank.value === '0') return;
  await printNotice(
    `warning: ${rank.source} says that an MPI launcher has started several launchers, and each runs a separate job. ` +
      'For one job, let it start node itself. To keep them separate without this warning, add --nnodes 1',
  );
}

function shapeOfStep(vars: Variables): { nodes: number; tasks: number } {
  const nodes = vars.integer(['SLURM_STEP_NUM_NODES'], 1)?.value ?? stepNodes(vars).length;
  const tasks = vars.integer(['SLURM_STEP_NUM_TASKS', 'SLURM_NTASKS'], 1)?.value ?? nodes;
  return { nodes, tasks };
}
