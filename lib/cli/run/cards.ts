// Decides how many ranks this host runs, and on which cards.
import { invalidArgument } from '../../common/errors.js';
import { resolveOptions } from '../../common/options.js';
import { cardListIn, findListedCards } from '../../vendors/card-list.js';
import { autoVendor, loadVendor, REGISTRY, vendors } from '../../vendors/registry.js';
import type { VendorEntry } from '../../vendors/types.js';
import type { LaunchOptions } from './options.js';

/** For each rank of this host, the variables that give it its backend and card. */
export async function assignRanks(
  options: LaunchOptions,
  defaultRanks: number,
): Promise<NodeJS.ProcessEnv[]> {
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
  if (nprocPerNode === undefined) {
    const asked = resolveOptions({ backend }).backend;
    const chosen = asked === 'auto' ? autoVendor() : asked;
    const entry = chosen && REGISTRY[chosen].vendor;
    if (entry) return onePerCard(entry, 'all');
  }
  const length = nprocPerNode ?? defaultRanks;
  const shared: NodeJS.ProcessEnv = backend ? { COLLECTIVES_BACKEND: backend } : {};
  // If the user's shell names a single card, every rank would inherit it, so the variable is unset.
  for (const name of vendors().flatMap(({ cardVariable }) => cardVariable ?? [])) {
    if (length > 1 && !process.env[name]?.includes(',')) shared[name] = undefined;
  }
  return Array.from({ length }, () => shared);
}

async function onePerCard(entry: VendorEntry, list: string) {
  const vendor = await loadVendor(entry);
  const inventory = await vendor.listCards();
  return findListedCards(vendor, inventory, list).map((card, _position, job) => ({
    COLLECTIVES_BACKEND: vendor.backend,
    ...vendor.rankVariables(card, job, inventory.cards),
  }));
}
