// Works out this process's rank, its job's size and the rendezvous endpoint from the environment.
import { isLoopback, type Endpoint } from './endpoint.js';
import { backendLacks, lacksOf, together } from './lacks.js';
import { type Launcher, LAUNCHERS } from './launchers.js';
import { type Sourced, Variables } from './variables.js';
import { CollectiveError } from '../common/errors.js';
import type { Backend } from '../common/options.js';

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

/**
 * Reads the variables of whichever launcher started this process. If they are incomplete, the error
 * also says what keeps `backend` from serving the job.
 */
export function placement(
  env: NodeJS.ProcessEnv = process.env,
  backend: Backend | 'auto' = 'auto',
): Placement {
  const vars = new Variables(env);
  const launcher = LAUNCHERS.find(
    ({ detectedBy, unless }) => vars.find(...detectedBy) && !unless?.(vars),
  );
  if (!launcher) return { launcher: 'none', ...ALONE };
  const origin = { launcher: launcher.name, mpi: launcher.mpi };

  const size = vars.integer(launcher.size, 1);
  const rank = vars.integer(launcher.rank, 0);
  if (size?.value === 1 && !rank?.value) return { ...origin, ...ALONE };
  const refusal = (first: CollectiveError, ...others: CollectiveError[]) => {
    const launch = { ...origin, rank: rank?.value ?? 0, size: size?.value ?? 2 };
    return together(first, ...others, ...backendLacks(backend, launch));
  };
  if (!size || !rank) {
    const unset = [!rank && launcher.rank[0], !size && launcher.size[0]].filter(Boolean);
    const error = incomplete(launcher, vars, unset.join(' and '));
    const { host = 'localhost' } = launcher.address?.(vars) ?? {};
    throw isLoopback(host) ? error : refusal(error, ...networkLacks(launcher, vars));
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

  const { host, port } = addressOf(launcher, vars);
  const oneHost = localSize ? localSize.value === size.value : isLoopback(host ?? '');
  const [lack, ...more] = oneHost ? [] : networkLacks(launcher, vars);
  if (lack) throw refusal(lack, ...more);
  return {
    ...origin,
    rank: rank.value,
    size: size.value,
    localRank: localRank?.value ?? (oneHost ? rank.value : undefined),
    localSize: oneHost ? size.value : localSize?.value,
    endpoint: oneHost ? localEndpoint(launcher, vars, port) : networkEndpoint(launcher, vars),
  };
}

function addressOf(launcher: Launcher, vars: Variables): { host?: string; port?: number } {
  const { host, port } = launcher.address?.(vars) ?? {};
  return { host, port: vars.port('COLLECTIVES_PORT') ?? port };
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

function networkEndpoint(launcher: Launcher, vars: Variables): Endpoint | 'mpi' {
  if (launcher.mpi) return 'mpi';
  return { ...networkAddress(launcher, vars), secret: networkSecret(launcher, vars) };
}

function networkLacks(launcher: Launcher, vars: Variables): CollectiveError[] {
  if (launcher.mpi) return [];
  return lacksOf(
    () => networkAddress(launcher, vars),
    () => networkSecret(launcher, vars),
  );
}

function networkAddress(launcher: Launcher, vars: Variables): { hosts: string[]; port: number } {
  const { host, port } = addressOf(launcher, vars);
  if (!host || !port) throw incomplete(launcher, vars);
  return { hosts: [host], port };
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
