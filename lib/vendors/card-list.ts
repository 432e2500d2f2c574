// Parses the list that follows a vendor's flag, such as `0-3`, and finds the cards that it names.
import { CollectiveError, invalidArgument } from '../common/errors.js';
import { byModule, describeCards, repeatedIn, type HostCard, type Inventory } from './cards.js';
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
  const ranges = parseRanges(text);
  return ranges === 'all' ? ranges : ranges.flat();
}

/** Returns the indices of each item of a list. A lone index is a range of one. */
function parseRanges(text: string): number[][] | 'all' {
  // NFKC turns the full-width commas and digits of a Chinese keyboard into ASCII.
  const list = text.normalize('NFKC').trim();
  if (list.toLowerCase() === 'all') return 'all';
  const items = list.replace(/\s*[-–]\s*/g, '-').split(/\s*,\s*|\s+/);
  const ranges = items.map((item) => {
    const [, first, last = first] = /^(\d{1,3})(?:-(\d{1,3}))?$/.exec(item) ?? [];
    const length = Number(last) - Number(first) + 1;
    if (length > 0) return Array.from({ length }, (_, step) => Number(first) + step);
    throw invalidArgument('A list of cards', 'like 0,1 or 0-3, or the word all', text);
  });
  const repeated = repeatedIn(ranges.flat());
  if (repeated === undefined) return ranges;
  throw new CollectiveError(
    'ERR_INVALID_ARGUMENT',
    `Card ${repeated} is listed twice in "${text}". A card serves one rank, so list it once.`,
  );
}

/**
 * Returns the cards of a list, in the order in which ranks take them. Commas give an order, but a
 * range does not, so its cards go by their place on the board.
 */
export function findListedCards(vendor: Vendor, inventory: Inventory, list: string): HostCard[] {
  const ranges = parseRanges(list);
  if (ranges === 'all') return findCards(vendor, inventory, ranges);
  return ranges.flatMap((range) => byModule(findCards(vendor, inventory, range)));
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
