// Decides how many ranks this host runs, and on which cards.
import { invalidArgument } from '../../common/errors.js';
import { resolveOptions } from '../../common/options.js';
import { cardListIn, findListedCards } from '../../vendors/card-list.js';
import type { HostCard } from '../../vendors/cards.js';
import { autoVendor, loadVendor, REGISTRY, vendors } from '../../vendors/registry.js';
import type { VendorEntry } from '../../vendors/types.js';
import type { LaunchOptions } from './options.js';

export interface Assignment {
  /** The variables that give the rank its backend and card. */
  env: NodeJS.ProcessEnv;
  card?: HostCard;
}

/** Returns an assignment for each rank of this host. */
export async function assignRanks(
  options: LaunchOptions,
  defaultRanks: number,
): Promise<Assignment[]> {
  const { nprocPerNode, backend } = options;
  const listed = cardListIn(options);
  if (listed) {
    const { entry, list } = listed;
    const flag = `--${entry.flag}`;
    if (backend && backend !== 'auto' && backend !== entry.backend) {
      throw invalidArgument(`with ${flag}, --backend`, entry.backend, backend);
    }
    const ranks = await onePerCard(entry, list);
    if (nprocPerNode === undefined || nprocPerNode === ranks.length) return ranks;
    throw invalidArgument(`with ${flag} ${list}, -n`, `${ranks.length} or left out`, nprocPerNode);
  }
  const entry = nprocPerNode === undefined || options.bind ? vendorOf(options) : undefined;
  if (entry && nprocPerNode === undefined) return onePerCard(entry, 'all');
  const length = nprocPerNode ?? defaultRanks;
  const shared: NodeJS.ProcessEnv = backend ? { COLLECTIVES_BACKEND: backend } : {};
  // If the user's shell names a single card, every rank would inherit it, so the variable is unset.
  for (const name of vendors().flatMap(({ cardVariable }) => cardVariable ?? [])) {
    if (length > 1 && !process.env[name]?.includes(',')) shared[name] = undefined;
  }
  const cards = entry ? await cardsByLocalRank(entry, length) : [];
  return Array.from({ length }, (_, localRank) => ({ env: shared, card: cards[localRank] }));
}

function vendorOf({ backend }: LaunchOptions): VendorEntry | undefined {
  const asked = resolveOptions({ backend }).backend;
  const chosen = asked === 'auto' ? autoVendor() : asked;
  return chosen && REGISTRY[chosen].vendor;
}

/** The cards that ranks take when the launcher assigns none. */
async function cardsByLocalRank(entry: VendorEntry, ranks: number): Promise<HostCard[]> {
  const vendor = await loadVendor(entry);
  const { cards } = await vendor.listCards();
  if (cards.length === 0) return [];
  const assigned = vendor.assignedCards(cards)?.cards ?? [];
  return assigned.length >= ranks ? assigned : vendor.visibleCards(cards).cards;
}

async function onePerCard(entry: VendorEntry, list: string): Promise<Assignment[]> {
  const vendor = await loadVendor(entry);
  const inventory = await vendor.listCards();
  return findListedCards(vendor, inventory, list).map((card, _position, job) => ({
    env: {
      COLLECTIVES_BACKEND: vendor.backend,
      ...vendor.rankVariables(card, job, inventory.cards),
    },
    card,
  }));
}
