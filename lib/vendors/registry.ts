// One interface over the ways in which the vendors list, hide, number and check their cards.
import type { Card, Inventory, VisibleCards } from './cards.js';
import { failed, here, restartWith, type Check } from './checks.js';
import * as gaudi from './gaudi/cards.js';
import * as gaudiChecks from './gaudi/checks.js';
import * as kunlun from './kunlun/cards.js';
import * as kunlunChecks from './kunlun/checks.js';
import type { Library } from './libraries.js';
import type { CardBackend } from './presence.js';

/** Where a method takes `cards`, they are all of those in the inventory. */
interface Maker {
  title: string;
  listCards(): Promise<Inventory>;
  visibleCards(cards: Card[]): VisibleCards;
  /** What a launcher has set aside for this process, if anything. */
  assignedCards(cards: Card[]): VisibleCards | undefined;
  /** The variables that set `card` aside for one rank of a job on the cards `job`. */
  assignment(card: Card, job: Card[], cards: Card[]): Record<string, string>;
  /** The number by which the vendor's library opens a card. */
  numberOf(card: Card, cards: Card[]): number;

  /** How a host gets its device nodes. */
  DRIVER_FIX: string;
  /** Where no card was found: what suggests that there is one all the same. */
  signOfCards(): string | undefined;
  /** Checks, from files and variables alone, that the cards `used` can be acquired. */
  checkHost(inventory: Inventory, used: Card[]): Check[];
  /** Loads the vendor's library, and makes the checks that need it. */
  findLibrary(cards: Card[]): Promise<Library & { checks: Check[] }>;
}

export const MAKERS: Record<CardBackend, Maker> = {
  bkcl: { title: 'Kunlun', ...kunlun, ...kunlunChecks },
  hccl: { title: 'Gaudi', ...gaudi, ...gaudiChecks },
};

/** Says that a host has no card of this maker, and how that was found. */
export function noCardsFound(backend: CardBackend, { source }: Inventory): string {
  const nodes = backend === 'bkcl' ? '/dev/xpuN' : 'Gaudi in /dev/accel';
  const tool = typeof source === 'string' ? '' : `, and ${source.message}`;
  return `No ${MAKERS[backend].title} card was found: there is no ${nodes}${tool}.`;
}

/** The same as a failed check. */
export function checkNoCards(backend: CardBackend, inventory: Inventory): Check {
  const maker = MAKERS[backend];
  const sign = maker.signOfCards();
  const message = noCardsFound(backend, inventory) + (sign ? ` Yet ${sign}.` : '');
  return failed('cards', message, here(maker.DRIVER_FIX, restartWith("the cards' device nodes")));
}
