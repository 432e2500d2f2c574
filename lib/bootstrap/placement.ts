// Works out this process's rank, its job's size and the rendezvous endpoint from the environment.
import { isLoopback, parseAddress } from './address.js';
import { detectLauncher } from './detect.js';
import { type Endpoint, tcpEndpoint } from './endpoint.js';
import { backendLacks, lacksOf, together } from './lacks.js';
import type { Launcher, Master } from './launchers.js';
import { type Sourced, Variables } from './variables.js';
import type { Launch } from '../vendors/types.js';
import { CollectiveError, invalidArgument } from '../common/errors.js';
import type { Backend } from '../common/options.js';

export type { Endpoint } from './endpoint.js';

/** This process's place in its job. */
export interface Placement extends Launch {
  localRank?: number;
  localSize?: number;
  /**
   * Where the rendezvous takes place. `alone` is a job of one rank, which needs none. With `mpi`,
   * rank 0 sends its endpoint through MPI.
   */
  endpoint: Endpoint | 'alone' | 'mpi';
  /** Tells the job from the others on this host, if the launcher's variables can. */
  jobName?: string;
}

/** The size of a job whose launcher tells it only to MPI. */
export const UNKNOWN_SIZE = Infinity;

const ALONE = { rank: 0, size: 1, localRank: 0, localSize: 1, endpoint: 'alone' } as const;

/**
 * Reads the variables of whichever launcher started this process. If they are incomplete, the error
 * also says what keeps `backend` from serving the job.
 */
export function placement(
  env: NodeJS.ProcessEnv = process.env,
  backend: Backend | 'auto' = 'auto',
  sizeInMpi = UNKNOWN_SIZE,
): Placement {
  const vars = new Variables(env);
  const launcher = detectLauncher(vars);
  if (!launcher) return { launcher: 'none', ...ALONE };
  const origin = { launcher: launcher.name, mpi: launcher.mpi?.(vars) };

  const size =
    vars.integer(launcher.size, 1) ??
    (launcher.sizeIsInMpi?.(vars) ? { value: sizeInMpi, source: 'MPI' } : undefined);
  const rank = vars.integer(launcher.rank, 0);
  if (size?.value === 1 && !rank?.value) return { ...origin, ...ALONE };
  const refusal = (first: CollectiveError, ...others: CollectiveError[]) => {
    const launch = { ...origin, rank: rank?.value ?? 0, size: size?.value ?? 2 };
    return together(first, ...others, ...backendLacks(backend, launch));
  };
  const master = masterOf(launcher, vars);
  const isMasterHere = master.hosts.every(isLoopback);
  if (!size || !rank) {
    const unset = [!rank && launcher.rank[0], !size && launcher.size[0]].filter(Boolean);
    const error = incomplete(launcher, vars, unset.join(' and '));
    throw isMasterHere ? error : refusal(error, ...networkLacks(launcher, vars));
  }
  requireBelow(rank, size);

  let localRank = vars.integer(launcher.localRank, 0);
  let localSize = vars.integer(launcher.localSize, 1);
  if (!localSize) {
    const derived = launcher.deriveLocal?.(vars, rank.value);
    localRank ??= derived?.rank;
    localSize = derived?.size;
  }
  if (localRank) requireBelow(localRank, localSize ?? size);
  if (localSize && localSize.value > size.value) throw contradiction(localSize, 'at most', size);

  const jobName = nameOf(launcher, vars, master);
  const place = { ...origin, rank: rank.value, size: size.value, jobName };
  const oneHost = localSize ? localSize.value === size.value : master.hosts[0] && isMasterHere;
  if (!oneHost) {
    const [lack, ...more] = networkLacks(launcher, vars);
    if (lack) throw refusal(lack, ...more);
    const endpoint = networkEndpoint(launcher, vars);
    return {
      ...place,
      // Jobs whose rank 0 is on different hosts may have the same port and token.
      jobName: jobName && JSON.stringify([jobName, master.hosts[0]]),
      localRank: localRank?.value,
      localSize: localSize?.value,
      endpoint,
    };
  }
  if (!localSize && jobName && master.port && vars.find('COLLECTIVES_TOKEN')) {
    // Scripts and operators often give host 0 `localhost`, and the other hosts its real address.
    const secret = networkSecret(launcher, vars);
    return { ...place, endpoint: { name: jobName, secret, publicPort: master.port } };
  }
  if (!jobName && !origin.mpi) throw incomplete(launcher, vars);
  const endpoint = jobName ? { name: jobName, secret: jobName } : 'mpi';
  return { ...place, localRank: localRank?.value ?? rank.value, localSize: size.value, endpoint };
}

function masterOf(launcher: Launcher, vars: Variables): Master {
  const { hosts = [], port } = launcher.address?.(vars) ?? {};
  return { hosts, port: vars.port('COLLECTIVES_PORT') ?? port };
}

function identityOf(launcher: Launcher, vars: Variables): (string | undefined)[] {
  return launcher.identity.map((name) => vars.text(name));
}

/**
 * A job on one host opens no port. The port is part of the name all the same, because users of other
 * libraries already keep their jobs apart by giving each its own.
 */
function nameOf(launcher: Launcher, vars: Variables, { port }: Master): string | undefined {
  const identity = [...identityOf(launcher, vars), launcher.localIdentity?.(vars), port];
  if (identity.every((part) => part === undefined)) return undefined;
  return JSON.stringify([...identity, vars.text('COLLECTIVES_TOKEN')]);
}

/** Slurm gives an address too. With a token it is used, so that no MPI library is needed. */
function joinsThroughMpi(launcher: Launcher, vars: Variables): boolean {
  return !!launcher.mpi?.(vars) && !(launcher.address && vars.find('COLLECTIVES_TOKEN'));
}

function networkEndpoint(launcher: Launcher, vars: Variables): Endpoint | 'mpi' {
  if (joinsThroughMpi(launcher, vars)) return 'mpi';
  const { hosts, port } = networkAddress(launcher, vars);
  return tcpEndpoint(hosts, port, networkSecret(launcher, vars));
}

function networkLacks(launcher: Launcher, vars: Variables): CollectiveError[] {
  if (joinsThroughMpi(launcher, vars)) return [];
  return lacksOf(
    () => networkAddress(launcher, vars),
    () => networkSecret(launcher, vars),
  );
}

function networkAddress(launcher: Launcher, vars: Variables): Required<Master> {
  const { hosts, port } = masterOf(launcher, vars);
  const given = vars.find('MASTER_ADDR');
  if (given && given.value === hosts[0] && !parseAddress(given.value))
    throw invalidArgument(given.source, 'one host name or IP address', given.value);
  if (hosts.length === 0 || !port) throw incomplete(launcher, vars);
  return { hosts, port };
}

/** It includes the job's identity, so that two jobs with one token cannot join each other. */
function networkSecret(launcher: Launcher, vars: Variables): string {
  const token = launcher.secret ? vars.text(launcher.secret) : vars.token();
  return JSON.stringify([token, ...identityOf(launcher, vars)]);
}

function requireBelow(rank: Sourced<number>, size: Sourced<number>): void {
  if (rank.value >= size.value) throw contradiction(rank, 'below', size);
}

function contradiction(one: Sourced<number>, relation: string, other: Sourced<number>) {
  return new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `the launcher's variables contradict each other: ${one.source} gives ${one.value}, ` +
      `which must be ${relation} the ${other.value} of ${other.source}`,
  );
}

function incomplete(launcher: Launcher, vars: Variables, unset = launcher.needs) {
  const mark = vars.find(...launcher.detectedBy)?.source;
  return new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `${mark} says that this process is a rank of a job, but that also needs ${unset}. ` +
      `Set what is missing, or unset the launcher's variables to run alone`,
  );
}
