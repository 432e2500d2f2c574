// Gets a backend's library and card ready. Vendor code is loaded only when it is needed.
import { OpenDevice } from '../api/device.js';
import { CollectiveError } from '../common/errors.js';
import type { Locality } from '../api/communicator.js';
import type { Backend, Settings } from '../common/options.js';
import type { Placement } from './placement.js';

export interface Equipment {
  libraries: string[];
  /** Names the family of cards that `index` belongs to. */
  vendor: string;
  index: number;
  number: number;
  /** Adds what is known of the host to a failure to open. */
  explain?: (error: CollectiveError) => CollectiveError;
}

/** Under the mock world, `like` is the vendor that the cards resemble. */
export type Place = Placement & { like?: string };

export async function equip(
  backend: Backend,
  place: Place,
  locality: Locality,
  settings: Settings,
): Promise<Equipment> {
  const none = { libraries: [], vendor: backend, index: 0, number: 0 };
  if (backend === 'cpu') return none;
  if (backend === 'mpi') {
    const { findMpi } = await import('../vendors/mpi/library.js');
    return { ...none, libraries: (await findMpi(place.mpi)).libraries };
  }
  if (backend === 'mock') {
    const like = place.like ?? process.env.COLLECTIVES_INTERNAL_LIKE ?? '';
    const vendor = `mock ${like}`;
    const index = settings.deviceIndex ?? OpenDevice.indexHeld(vendor) ?? locality.localRank;
    return { libraries: [like], vendor, index, number: index };
  }
  const { explainAcquireFailure, prepareCard } = await import('../vendors/prepare.js');
  const deviceIndex = settings.deviceIndex ?? OpenDevice.indexUsed(backend);
  return {
    ...(await prepareCard(backend, { deviceIndex, ...locality })),
    vendor: backend,
    explain: (error) => explainAcquireFailure(backend, error),
  };
}

/** Throws unless the backend can serve a job that was started in this way. */
export function requireSuitable(backend: Backend, place: Place, oneHost: boolean): void {
  const mpirun = 'mpirun -n RANKS --host HOSTS node PROGRAM';
  if (backend === 'cpu' && !oneHost) {
    throw new CollectiveError(
      'ERR_UNAVAILABLE',
      `The cpu backend serves one host, but this job has several. Use the mpi backend: ${mpirun}`,
    );
  }
  if (backend !== 'mpi') return;
  if (place.launcher === 'connect') {
    throw new CollectiveError(
      oneHost ? 'ERR_INVALID_ARGUMENT' : 'ERR_UNAVAILABLE',
      `connect() cannot use the mpi backend, which a job of several CPU hosts needs. ` +
        `Call init() and then split(), in a program started with: ${mpirun}`,
    );
  }
  if (place.size > 1 && !place.mpi) {
    const subject = oneHost ? 'The mpi backend' : 'A job of several CPU hosts uses MPI, so it';
    throw new CollectiveError(
      'ERR_UNAVAILABLE',
      `${subject} must be started by MPI's own launcher, not by ${place.launcher}: ${mpirun}`,
    );
  }
}
