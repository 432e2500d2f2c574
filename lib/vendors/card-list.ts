// Parses the list that follows a vendor's flag, such as `0-3`, and finds the cards that it names.
import { CollectiveError, invalidArgument } from '../common/errors.js';
import { describeCards, repeatedIn, type HostCard, type Inventory } from './cards.js';
import { noCardsFound } from './checks.js';
import { vendors } from './registry.js';
import type { Vendor, VendorEntry } from './types.js';

/** Finds the vendor whose flag is among a command's parsed options, with the text after it. */
export function cardListIn(options: object): { entry: VendorEntry; list: string } | undefined {
  for (const entry of vendors()) {
    const list = (options as Record<string, string | undefined>)[entry.flag];
    if (list !== undefined) return { entry, list };
  }
  return undefined;
}

/** Reads `0,1`, `0, 1`, `0-3` or `all`, without looking at the host. */
export function parseCardList(text: string): number[] | 'all' {
  // NFKC turns the full-width commas and digits of a Chinese keyboard into ASCII.
  const list = text.normalize('NFKC').trim();
  if (list.toLowerCase() === 'all') return 'all';
  const items = list.replace(/\s*[-–]\s*/g, '-').split(/\s*,\s*|\s+/);
  const indices = items.flatMap((item) => {
    const [, first, last = first] = /^(\d{1,3})(?:-(\d{1,3}))?$/.exec(item) ?? [];
    const length = Number(last) - Number(first) + 1;
    if (length > 0) return Array.from({ length }, (_, step) => Number(first) + step);
    throw invalidArgument('A list of cards', 'like 0,1 or 0-3, or the word all', text);
  });
  const repeated = repeatedIn(indices);
  if (repeated === undefined) return indices;
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `Card ${repeated} is listed twice in "${text}". A card serves one rank, so list it once.`,
  );
}

/**
 * Returns the cards with these indices, or every usable card for `all`. Throws an error that names
 * the first card which is absent or hidden.
 */
export function findCards(
  vendor: Vendor,
  inventory: Inventory,
  indices: readonly number[] | 'all',
): HostCard[] {
  const { backend, title } = vendor;
  if (inventory.cards.length === 0) {
    const message = `${noCardsFound(vendor, inventory)} Run "collectives doctor --backend ${backend}".`;
    throw new CollectiveError('ERR_UNAVAILABLE', message);
  }
  const { cards, setting } = vendor.visibleCards(inventory.cards);
  const hidden = setting
    ? `is hidden by ${setting}. Change or unset that variable`
    : 'has no device node here. Run "collectives doctor"';
  if (indices === 'all') {
    if (cards.length > 0) return cards;
    throw new CollectiveError('ERR_UNAVAILABLE', `Every ${title} card ${hidden}.`);
  }
  return indices.map((index) => {
    const card = cards.find((each) => each.index === index);
    if (card) return card;
    const fault = inventory.cards.some((each) => each.index === index)
      ? hidden
      : `is absent: this host has ${describeCards(inventory.cards)}`;
    throw new CollectiveError('ERR_INVALID_ARGUMENT', `${title} card ${index} ${fault}.`);
  });
}
