// All that can be learned about each backend without acquiring a card or starting MPI.
import { addon } from '../addon/index.js';
import { messageOf } from '../common/errors.js';
import { placement } from './placement.js';
import { BACKENDS, type Backend } from '../common/options.js';
import type { BackendInfo } from './backends.js';
import type { HostCard } from '../vendors/cards.js';
import { describeCheck, failed, fixHere, passed, type Check } from '../vendors/checks.js';
import { checkNoCards, MAKERS } from '../vendors/registry.js';
import { findMpi } from '../vendors/mpi/library.js';
import type { CardBackend } from '../vendors/presence.js';

export interface BackendReport extends BackendInfo {
  /** The library's path. */
  library?: string;
  version?: string;
  checks: Check[];
}

type Findings = Omit<BackendReport, 'name' | 'available'>;

/** The library of a vendor with no cards here is left alone, unless that vendor is `asked` for. */
export function inspectBackends(asked?: string): Promise<BackendReport[]> {
  return Promise.all(
    BACKENDS.map(async (name) => {
      const findings = await inspect(name, name === asked).catch((error: unknown): Findings => {
        return { reason: messageOf(error), devices: [], checks: [] };
      });
      return { name, available: findings.reason === undefined, ...findings };
    }),
  );
}

async function inspect(name: Backend, isAsked: boolean): Promise<Findings> {
  if (name === 'bkcl' || name === 'hccl') return inspectVendor(name, isAsked);
  addon();
  if (name !== 'mpi') return { devices: [], checks: [] };
  // A process keeps the first MPI that it loads, so this must be the one that init() would load.
  const { path, version } = await findMpi(placement().mpi);
  return { library: path, version, devices: [], checks: [] };
}

async function inspectVendor(backend: CardBackend, isAsked: boolean): Promise<Findings> {
  const maker = MAKERS[backend];
  const inventory = await maker.listCards();
  const { cards } = inventory;
  const devices = cards.map(({ minor, ...device }) => device);
  if (cards.length === 0) {
    const absence = checkNoCards(backend, inventory);
    // Loading Synapse installs signal handlers, which a host without its cards can do without.
    if (!isAsked && !maker.evidenceOfCards())
      return { reason: absence.message, devices, checks: [] };
  }

  const host =
    cards.length > 0
      ? maker.checkHost(inventory, usableCards(backend, cards))
      : [checkNoCards(backend, inventory)];
  const { checks: loading = [], ...library } =
    cards.length > 0 || isAsked ? await inspectLibrary(backend, cards) : {};
  const checks = [...host, ...loading];
  const failures = checks.filter((check) => check.status === 'failed').map(describeCheck);
  return { reason: failures.join('\n') || undefined, ...library, devices, checks };
}

/** A variable that cannot be read hides nothing here, and has a check of its own. */
function usableCards(backend: CardBackend, cards: HostCard[]): HostCard[] {
  try {
    return MAKERS[backend].visibleCards(cards).cards;
  } catch {
    return cards;
  }
}

async function inspectLibrary(backend: CardBackend, cards: HostCard[]): Promise<Partial<Findings>> {
  try {
    const { path, version, checks } = await MAKERS[backend].findLibrary(cards);
    return { library: path, version, checks: [passed('library', `${path} loads`), ...checks] };
  } catch (error) {
    const remedy = fixHere(
      'supply what is missing, or work in the vendor\'s image through "collectives container"',
      "supply what is missing, or start from the vendor's image",
    );
    return { checks: [failed('library', messageOf(error), remedy)] };
  }
}
