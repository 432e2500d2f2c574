// Decides whether one rank keeps the others waiting. A rank that arrives last does not wait, so the
// straggler is the rank that waits least.
import type { Call } from './records.js';

/** Every other rank must wait longer by this much, by this share of the run, and by this factor. */
const LEAST_GAP_US = 50_000;
const LEAST_SHARE = 0.1;
const LEAST_FACTOR = 3;

/** A rank's waits but for its two longest, so that a delay at start-up or at the end is left out. */
export class RepeatedWaits {
  microseconds = 0;
  #turns = 0;
  #longest = 0;
  #second = 0;

  add({ waited, sharesTimes, unordered }: Call): void {
    if (sharesTimes || unordered) return;
    this.#turns++;
    this.microseconds += Math.min(waited, this.#second);
    this.#second = Math.max(this.#second, Math.min(waited, this.#longest));
    this.#longest = Math.max(this.#longest, waited);
  }

  /** Whether the rank made any call but the two that are left out. */
  get isKnown(): boolean {
    return this.#turns > 2;
  }
}

/** `waits` must all cover the same period, which lasts `periodUs`. */
export function findStraggler(
  waits: readonly { rank: number; waits: RepeatedWaits }[],
  periodUs: number,
): number | null {
  const [least, next] = waits
    .filter(({ waits }) => waits.isKnown)
    .map(({ rank, waits }) => ({ rank, waited: waits.microseconds }))
    .sort((a, b) => a.waited - b.waited);
  if (!least || !next) return null;
  const standsOut =
    next.waited - least.waited >= Math.max(LEAST_GAP_US, LEAST_SHARE * periodUs) &&
    next.waited >= LEAST_FACTOR * least.waited;
  return standsOut ? least.rank : null;
}
