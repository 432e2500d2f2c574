// One interface over the ways in which the vendors list, hide and number their cards.
import type { Card, Inventory, VisibleCards } from './cards';
import * as gaudi from './gaudi/cards';
import * as kunlun from './kunlun/cards';
import type { CardBackend } from './presence';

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
}

export const MAKERS: Record<CardBackend, Maker> = {
  bkcl: { title: 'Kunlun', ...kunlun },
  hccl: { title: 'Gaudi', ...gaudi },
};

/** Says that a host has no card of this maker, and how that was found. */
export function noCardsFound(backend: CardBackend, { source }: Inventory): string {
  const nodes = backend === 'bkcl' ? '/dev/xpuN' : 'Gaudi in /dev/accel';
  const tool = typeof source === 'string' ? '' : `, and ${source.message}`;
  return `No ${MAKERS[backend].title} card was found: there is no ${nodes}${tool}.`;
}
