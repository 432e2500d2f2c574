// Works out which launcher started this process. One launcher may run inside another, and variables
// are left over in shells or preset in images, so a process often has those of several.
import { isLoopback } from './address.js';
import {
  HAND_SET,
  type Launcher,
  LAUNCHERS,
  SLURM,
  UNREADABLE,
  UNREADABLE_SIZES,
} from './launchers.js';
import { Variables } from './variables.js';
import { CollectiveError } from '../common/errors.js';
import { type Ancestor, lineage } from '../common/procfs.js';

interface Candidate {
  launcher: Launcher;
  /** The size of the job that its variables describe, if they say. */
  size?: number;
  /** How many processes, from this one up, started with the same values of its variables. */
  depth: number;
  /** Whether the process above those is the launcher's own. */
  isSeen: boolean;
}

export function detectLauncher(vars: Variables, ancestors = lineage): Launcher | undefined {
  const detected = LAUNCHERS.filter(
    ({ detectedBy, unless }) => vars.find(...detectedBy) && !unless?.(vars),
  );
  if (detected.length < 2) return detected[0];
  const processes = ancestors();
  const candidates = detected.map((launcher) => candidateOf(launcher, vars, processes));
  const winner = candidates.reduce((best, later) => (replaces(later, best, vars) ? later : best));
  const unreadable = candidates.find(({ launcher }) => launcher === UNREADABLE);
  if (unreadable && unreadable.depth < winner.depth && winner.size === 1) refuseUnlessAlone(vars);

  // Tasks that copy Slurm's numbers into RANK and WORLD_SIZE must all choose the same launcher, and
  // some of them cannot tell their copy from a value that was left over.
  const step = candidates.find(({ launcher, isSeen }) => launcher === SLURM && isSeen);
  if (winner.launcher !== HAND_SET || !step || step.size === 1 || step.size !== winner.size)
    return winner.launcher;
  return winner.depth < step.depth ? renumberedStep(vars) : SLURM;
}

/** A job of one around a launcher that cannot be read would make each of its ranks run alone. */
function refuseUnlessAlone(vars: Variables): void {
  if (vars.text(...UNREADABLE_SIZES) === '1') return;
  const mark = vars.find(...UNREADABLE.detectedBy)?.source;
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `${mark} says that this process is a rank of a job, but the variables that it inherited describe ` +
      `a job of one. Set RANK and WORLD_SIZE for each rank, or unset ${mark} to run alone`,
  );
}

/** A task's script has set RANK. It may have started a whole job, of the step's size by chance. */
function renumberedStep(vars: Variables): Launcher {
  const { rank, localRank, localSize } = HAND_SET;
  const [host] = HAND_SET.address?.(vars).hosts ?? [];
  const cannotSpanNodes = !vars.find('COLLECTIVES_TOKEN') && !SLURM.mpi?.(vars);
  if (vars.find(...localSize) || (host && isLoopback(host) && cannotSpanNodes))
    return { ...SLURM, rank, localRank, localSize, deriveLocal: undefined };
  return { ...SLURM, rank, localRank: [...localRank, ...SLURM.localRank] };
}

function candidateOf(launcher: Launcher, vars: Variables, processes: Ancestor[]): Candidate {
  const names = [...launcher.detectedBy, ...launcher.identity];
  const differs = ({ env }: Ancestor) =>
    names.some((name) => new Variables(env).text(name) !== vars.text(name));
  const above = processes.find(differs);
  return {
    launcher,
    size: Number(vars.text(...launcher.size)) || undefined,
    depth: above ? processes.indexOf(above) : processes.length,
    isSeen: launcher.daemon?.test(above?.command ?? '') ?? false,
  };
}

/** Tells whether a launcher that comes later in the table is the one that started this process. */
function replaces(later: Candidate, earlier: Candidate, vars: Variables): boolean {
  const isJobOfOne = ({ size = 1 }: Candidate) => size === 1;
  if (later.launcher.isHandSet) {
    // Scripts often copy a launcher's numbers into these variables, for other libraries to read.
    const isAnotherJob = !isJobOfOne(later) && later.size !== earlier.size;
    if (!isAnotherJob || !vars.find(...later.launcher.rank)) return false;
  } else if (earlier.launcher.isHandSet && isJobOfOne(earlier) && later.size !== 1) {
    return true;
  }
  if (later.depth !== earlier.depth) return later.depth < earlier.depth;
  if (earlier.isSeen) return false;
  // A task may have set variables for itself just before it became this program, which leaves no
  // trace. That is usual for a job that is made of several steps, but not under mpirun.
  if (later.isSeen && later.launcher.size.length > 0 && later.launcher !== SLURM) return true;
  if (later.isSeen && !earlier.launcher.isHandSet && later.size === earlier.size) return true;
  return isJobOfOne(earlier) && later.size !== 1;
}
