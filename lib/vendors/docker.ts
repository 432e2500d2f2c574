// Turns a list of cards into options of `docker run`, for `collectives container`. The vendor
// builds the options themselves, from the pieces at the end of this file.
import { findListedCards, parseCardList } from './card-list.js';
import { assumedCard } from './cards.js';
import type { ContainerRequest, Vendor } from './types.js';

export interface ContainerFlags {
  asRoot?: boolean;
  privileged?: boolean;
  dryRun?: boolean;
}

/** What `all` means in a dry run on a host with no cards. */
export const USUAL_CARDS = [0, 1, 2, 3, 4, 5, 6, 7];

/** The options that give the container the cards in `list`. */
export async function cardOptions(
  vendor: Vendor,
  list: string,
  flags: ContainerFlags,
  note: ContainerRequest['note'],
): Promise<string[]> {
  const common = { asRoot: flags.asRoot, privileged: flags.privileged, note };
  const indices = parseCardList(list);
  const inventory = await vendor.listCards();
  if (inventory.cards.length > 0 || !flags.dryRun) {
    const cards = findListedCards(vendor, inventory, list);
    const isWhole = cards.length === inventory.cards.length;
    return vendor.dockerOptions({ ...common, cards, isWhole, inventory });
  }
  // The printed command may be meant for another host, so the list is trusted.
  const isWhole = indices === 'all';
  const guess = isWhole ? '"all" is taken to be 0-7' : 'the numbers are taken as typed';
  note(`This host has no ${vendor.title} card, so ${guess}.`);
  const cards = (isWhole ? USUAL_CARDS : indices).map(assumedCard);
  return vendor.dockerOptions({ ...common, cards, isWhole });
}

/**
 * Passes the vendor's settings by name, which keeps their values out of the list of processes. A
 * path is left out, because it names a file of the host and would replace the image's own.
 */
export function settingOptions({ settingVariables, hostVariables }: Vendor): string[] {
  return Object.keys(process.env)
    .filter((name) => settingVariables?.test(name) && !hostVariables?.test(name))
    .filter((name) => !process.env[name]?.startsWith('/'))
    .sort()
    .flatMap((name) => ['--env', name]);
}

export const RDMA_NODES = '/dev/infiniband';
export const UNLIMITED_MEMLOCK = ['--ulimit', 'memlock=-1:-1'];

export const deviceOption = (node: string) => ['--device', node];
export const envOption = (name: string, value: string) => ['--env', `${name}=${value}`];

/** Mounts a path of the host, by default at the same place. */
export function bind(source: string, mode: 'ro' | 'rw', target = source): string[] {
  const isReadOnly = mode === 'ro';
  if (!source.includes(':')) return ['--volume', `${source}:${target}${isReadOnly ? ':ro' : ''}`];
  // --volume cannot escape a colon, but --mount is a line of CSV, in which a field can be quoted.
  const fields = Object.entries({ source, target }).map(
    ([key, path]) => `"${key}=${path.replaceAll('"', '""')}"`,
  );
  return ['--mount', ['type=bind', ...fields, ...(isReadOnly ? ['readonly'] : [])].join(',')];
}
