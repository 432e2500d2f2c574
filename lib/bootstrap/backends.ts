// The bootstrap's use of the registry of backends. `backends()` and the doctor ask which backends can
// run on this host, and joining a job asks one backend to get ready. Nothing here knows a backend
// by name.
import type { Locality } from '../api/communicator.js';
import { OpenDevice } from '../api/device.js';
import { messageOf } from '../common/errors.js';
import { BACKENDS, type Backend, type Settings } from '../common/options.js';
import type { CardInfo } from '../vendors/cards.js';
import { REGISTRY } from '../vendors/registry.js';
import type { BackendSetup, Inspection, InspectRequest, SetupRequest } from '../vendors/types.js';
import { placement, type Placement } from './placement.js';

/** Whether a backend can run on this host. */
export interface BackendInfo {
  /** The name that the option `backend` takes. */
  name: Backend;
  /** Whether all that it needs was found. */
  available: boolean;
  /** Why it is not available, and what to do. */
  reason?: string;
  /** The host's cards for this backend, by ascending index. */
  devices: CardInfo[];
}

/** Describes every backend. Acquires no card, and does not start MPI. */
export async function backends(): Promise<BackendInfo[]> {
  return (await inspectBackends()).map(({ name, available, reason, devices }) =>
    available ? { name, available, devices } : { name, available, reason, devices },
  );
}

export type BackendReport = BackendInfo & Inspection;

/** Inspects every backend. `asked` is the one that the user named, which is examined further. */
export function inspectBackends(
  asked?: string,
  findLibrary?: InspectRequest['findLibrary'],
): Promise<BackendReport[]> {
  return Promise.all(
    BACKENDS.map(async (name) => {
      const inspection = await REGISTRY[name]
        .inspect({ isAsked: name === asked, job: placement, findLibrary })
        .catch((error: unknown): Inspection => {
          return { reason: messageOf(error), devices: [], checks: [] };
        });
      return { name, available: inspection.reason === undefined, ...inspection };
    }),
  );
}

/** A rank's place in its job. In a mock world, `like` is the vendor that the cards imitate. */
export type JoinPlacement = Placement & { like?: string };

/** Finds the backend's library and chooses this rank's card. */
export function setUpBackend(
  backend: Backend,
  job: JoinPlacement,
  locality: Locality,
  { deviceIndex }: Settings,
  claimCard: SetupRequest['claimCard'],
): Promise<BackendSetup> {
  return REGISTRY[backend].setUp({
    backend,
    job,
    ...locality,
    deviceIndex,
    claimCard,
    like: job.like,
    indexHeld: (vendor) => OpenDevice.indexHeld(vendor),
    indexUsed: (vendor) => OpenDevice.indexUsed(vendor),
  });
}

/** Throws unless the backend can serve a job that was started in this way. */
export function requireSuitable(backend: Backend, job: Placement, oneHost: boolean): void {
  REGISTRY[backend].requireSuitable?.({ ...job, oneHost });
}
