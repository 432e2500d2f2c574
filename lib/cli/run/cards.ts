// How many ranks this host runs, and on which cards.
import { invalidArgument } from '../../common/errors.js';
import { findCards, parseCardList } from '../../vendors/card-list.js';
import { MAKERS } from '../../vendors/registry.js';
import { autoVendor, type CardBackend } from '../../vendors/presence.js';
import { resolveOptions } from '../../common/options.js';
import type { LaunchOptions } from './options.js';

/** For each rank of this host, the variables that give it its backend and card. */
export async function assignRanks(
  { nprocPerNode, backend, xpus, hpus }: LaunchOptions,
  defaultRanks: number,
): Promise<NodeJS.ProcessEnv[]> {
  const list = xpus ?? hpus;
  if (list !== undefined) {
    const [flag, vendor] =
      list === xpus ? ['--xpus', 'bkcl' as const] : ['--hpus', 'hccl' as const];
    if (backend && backend !== 'auto' && backend !== vendor) {
      throw invalidArgument(`with ${flag}, --backend`, vendor, backend);
    }
    const ranks = await onePerCard(vendor, parseCardList(list));
    if (nprocPerNode === undefined || nprocPerNode === ranks.length) return ranks;
    throw invalidArgument(`with ${flag} ${list}, -n`, `${ranks.length} or left out`, nprocPerNode);
  }
  if (nprocPerNode === undefined) {
    const asked = resolveOptions({ backend }).backend;
    const chosen = asked === 'auto' ? autoVendor() : asked;
    if (chosen === 'bkcl' || chosen === 'hccl') return onePerCard(chosen, 'all');
  }
  const length = nprocPerNode ?? defaultRanks;
  const shared: NodeJS.ProcessEnv = backend ? { COLLECTIVES_BACKEND: backend } : {};
  // One card, named in the user's shell for one process, must not go to several ranks.
  for (const name of ['FLAGS_selected_xpus', 'HLS_MODULE_ID']) {
    if (length > 1 && !process.env[name]?.includes(',')) shared[name] = undefined;
  }
  return Array.from({ length }, () => shared);
}

async function onePerCard(vendor: CardBackend, indices: number[] | 'all') {
  const maker = MAKERS[vendor];
  const inventory = await maker.listCards();
  return findCards(vendor, inventory, indices).map((card, _position, job) => ({
    COLLECTIVES_BACKEND: vendor,
    ...maker.rankVariables(card, job, inventory.cards),
  }));
}
