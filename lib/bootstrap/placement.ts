// Works out this process's rank, its job's size and the rendezvous endpoint from the environment.
import { isLoopback, type Endpoint } from './endpoint.js';
import { type Launcher, LAUNCHERS } from './launchers.js';
import { type Sourced, Variables } from './variables.js';
import { CollectiveError } from '../common/errors.js';

export type { Endpoint } from './endpoint.js';

/** This process's place in its job. */
export interface Placement {
  /** The launcher's name, for messages. It is "none" if no launcher started the process. */
  launcher: string;
  rank: number;
  size: number;
  localRank?: number;
  localSize?: number;
  /** The family of the MPI launcher, if it was one. */
  mpi?: 'openmpi' | 'mpich';
  /**
   * Where the rendezvous takes place. `alone` is a job of one rank, which needs none. `mpi` is a
   * job of several hosts under an MPI launcher, whose rank 0 sends its endpoint through MPI.
   */
  endpoint: Endpoint | 'alone' | 'mpi';
}

const ALONE = { rank: 0, size: 1, localRank: 0, localSize: 1, endpoint: 'alone' } as const;

/** Reads the variables of whichever launcher started this process. */
export function placement(env: NodeJS.ProcessEnv = process.env): Placement {
  const vars = new Variables(env);
  const launcher = LAUNCHERS.find(
    ({ detectedBy, unless }) => vars.find(...detectedBy) && !unless?.(vars),
  );
  if (!launcher) return { launcher: 'none', ...ALONE };
  const origin = { launcher: launcher.name, mpi: launcher.mpi };

  const size = vars.integer(launcher.size, 1);
  const rank = vars.integer(launcher.rank, 0);
  if (size?.value === 1 && !rank?.value) return { ...origin, ...ALONE };
  if (!size || !rank) {
    const unset = [!rank && launcher.rank[0], !size && launcher.size[0]].filter(Boolean);
    throw incomplete(launcher, vars, unset.join(' and '));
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

  const { host, port: givenPort } = launcher.address?.(vars) ?? {};
  const address = { host, port: vars.port('COLLECTIVES_PORT') ?? givenPort };
  const oneHost = localSize ? localSize.value === size.value : isLoopback(host ?? '');
  return {
    ...origin,
    rank: rank.value,
    size: size.value,
    localRank: localRank?.value ?? (oneHost ? rank.value : undefined),
    localSize: oneHost ? size.value : localSize?.value,
    endpoint: oneHost
      ? localEndpoint(launcher, vars, address.port)
      : networkEndpoint(launcher, vars, address),
  };
}

function identityOf(launcher: Launcher, vars: Variables): (string | undefined)[] {
  return launcher.identity.map((name) => vars.text(name));
}

/**
 * Names the Unix socket of a job on one host. The port is never opened. It is part of the name
 * because users of other libraries already keep their jobs apart by giving each its own port.
 */
function localEndpoint(launcher: Launcher, vars: Variables, port: number | undefined): Endpoint {
  const identity = [...identityOf(launcher, vars), launcher.localIdentity?.(vars), port];
  if (identity.every((part) => part === undefined)) throw incomplete(launcher, vars);
  const name = JSON.stringify([...identity, vars.text('COLLECTIVES_TOKEN')]);
  return { name, secret: name };
}

function networkEndpoint(
  launcher: Launcher,
  vars: Variables,
  { host, port }: { host?: string; port?: number },
): Endpoint | 'mpi' {
  if (launcher.mpi) return 'mpi';
  if (!host || !port) throw incomplete(launcher, vars);
  const token = launcher.secret ? vars.text(launcher.secret) : vars.token();
  // The secret includes the job's identity, so that two jobs with one token cannot join each other.
  return { hosts: [host], port, secret: JSON.stringify([token, ...identityOf(launcher, vars)]) };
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
