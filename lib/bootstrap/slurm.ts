// What Slurm's variables say about the job step that a process belongs to.
import type { Sourced, Variables } from './variables.js';
import { invalidArgument } from '../common/errors.js';
import { type Ancestor, lineage } from '../common/procfs.js';

/** The daemon that starts a step's tasks. */
export const STEP_DAEMON = /^slurmstepd$/;

/** The variables that tell one step from all others. */
export const STEP_IDENTITY = ['SLURM_JOB_ID', 'SLURM_STEP_ID', 'SLURM_RESTART_COUNT'];

const MAX_NODES = 4096;

/**
 * Tells whether `srun` started this process as one of its tasks. The shell of `sbatch` or `salloc`
 * also has Slurm's variables, but its step id is unset, or is a reserved number just below 2^32.
 */
export function inStep(vars: Variables): boolean {
  const step = Number(vars.text('SLURM_STEP_ID'));
  const isNumbered = step >= 0 && step < 0xfffffff0;
  if (!isNumbered || vars.text('SLURM_PROCID') !== '0') return isNumbered;
  const processes = lineage();
  return !inBatchScript(vars, processes) && !inInteractiveShell(vars, processes);
}

/** A script that was submitted from within a step keeps that step's variables. */
function inBatchScript(vars: Variables, processes: Ancestor[]): boolean {
  const daemon = processes.find(({ command }) => STEP_DAEMON.test(command));
  return daemon?.words.join().includes(`[${vars.text('SLURM_JOB_ID')}.batch]`) ?? false;
}

/**
 * The shell of `srun --pty bash` is task 0 of its step, but the other tasks never run what is typed
 * there. The variable is not enough to tell, since the steps that such a shell starts inherit it.
 */
function inInteractiveShell(vars: Variables, processes: Ancestor[]): boolean {
  if (!vars.find('SLURM_PTY_PORT')) return false;
  const nearest = processes.find((it) => STEP_DAEMON.test(it.command) || isShell(it));
  if (nearest) return isShell(nearest);
  // The daemon is hidden in a container and by the mount option hidepid, and a process that has left
  // its shell has neither above it. So the task itself decides.
  const pid = vars.integer(['SLURM_TASK_PID'], 1);
  return !pid || lineage(pid.value).slice(0, 1).some(isShell);
}

function isShell({ words: [program = '', ...args] }: Ancestor): boolean {
  return /(^|[/-])(ba|da|z|k|t?c|fi)?sh$/.test(program) && args.every((arg) => arg.startsWith('-'));
}

/** The plug-in of `srun --mpi`. A step also inherits the variables of the step that started it. */
export function mpiPlugin(vars: Variables): 'pmix' | 'pmi2' | undefined {
  const mayBe = (plugin: string) => vars.text('SLURM_MPI_TYPE')?.startsWith(plugin) ?? true;
  if (vars.find('PMIX_RANK') && mayBe('pmix')) return 'pmix';
  return vars.find('PMI_FD') && mayBe('pmi2') ? 'pmi2' : undefined;
}

/** Reads this node's entry in a list such as `2(x3),1`. */
export function tasksOnNode(vars: Variables): Sourced<number> | undefined {
  const found = vars.find('SLURM_STEP_TASKS_PER_NODE');
  let node = vars.integer(['SLURM_NODEID'], 0)?.value;
  if (!found || node === undefined) return undefined;
  for (const entry of found.value.split(',')) {
    const [, tasks, repeats = 1] = /^(\d+)(?:\(x(\d+)\))?$/.exec(entry) ?? [];
    if (!tasks) break;
    node -= Number(repeats);
    if (node < 0) return { value: Number(tasks), source: found.source };
  }
  const expected = 'a list such as 2(x3),1 with an entry for SLURM_NODEID';
  throw invalidArgument(found.source, expected, found.value);
}

/** Lists the step's first `most` nodes, from a list such as `rack[1-2]n[01-04,07],spare`. */
export function stepNodes(vars: Variables, most = MAX_NODES): string[] {
  const nodes: string[] = [];
  for (const [pattern] of (vars.text('SLURM_STEP_NODELIST') ?? '').matchAll(/(\[.*?\]|[^,])+/g)) {
    for (const node of expand(pattern)) if (nodes.push(node) === most) return nodes;
  }
  return nodes;
}

function* expand(pattern: string): Generator<string, void, void> {
  const [, head, ranges, tail = ''] = /^(.*?)\[([\d,-]+)\](.*)$/.exec(pattern) ?? [];
  if (!ranges) return yield pattern;
  for (const [first = '', last = first] of ranges.split(',').map((range) => range.split('-'))) {
    for (let number = Number(first); number <= Number(last); number++) {
      yield* expand(`${head}${String(number).padStart(first.length, '0')}${tail}`);
    }
  }
}

/** Task 0 is on the first node, unless the user has laid the tasks out. No variable says where then. */
export function nodesOfTaskZero(vars: Variables): string[] {
  return stepNodes(vars, vars.text('SLURM_DISTRIBUTION') === 'arbitrary' ? MAX_NODES : 1);
}

/** Slurm gives no port. This one differs between steps, and is below the ephemeral range. */
export function stepPort(vars: Variables): number {
  const number = (name: string) => vars.integer([name], 0, 2 ** 32)?.value ?? 0;
  return 20000 + ((number('SLURM_JOB_ID') * 101 + number('SLURM_STEP_ID')) % 9000);
}
