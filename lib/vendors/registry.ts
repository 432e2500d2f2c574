// One interface over the ways in which the vendors list, hide, number and check their cards.
import type { HostCard, Inventory, VisibleCards } from './cards.js';
import { failed, fixHere, restartWith, type Check } from './checks.js';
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
  visibleCards(cards: HostCard[]): VisibleCards;
  /** What a launcher has set aside for this process, if anything. */
  assignedCards(cards: HostCard[]): VisibleCards | undefined;
  /** The variables that set `card` aside for one rank of a job on the cards `job`. */
  rankVariables(card: HostCard, job: HostCard[], cards: HostCard[]): Record<string, string>;
  /** The number by which the vendor's library opens a card. */
  numberOf(card: HostCard, cards: HostCard[]): number;

  /** How a host gets its device nodes. */
  DRIVER_FIX: string;
  /** Where no card was found: what suggests that there is one all the same. */
  evidenceOfCards(): string | undefined;
  /** Checks, from files and variables alone, that the cards `used` can be acquired. */
  checkHost(inventory: Inventory, used: HostCard[]): Check[];
  /** Loads the vendor's library, and makes the checks that need it. */
  findLibrary(cards: HostCard[]): Promise<Library & { checks: Check[] }>;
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
  const evidence = maker.evidenceOfCards();
  const message = noCardsFound(backend, inventory) + (evidence ? ` Yet ${evidence}.` : '');
  return failed(
    'cards',
    message,
    fixHere(maker.DRIVER_FIX, restartWith("the cards' device nodes")),
  );
}
