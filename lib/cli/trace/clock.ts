// Turns times on one host's clock into times on that of rank 0.
import type { ClockNote } from './records.js';

export class HostClock {
  readonly #bestOfRound = new Map<number, ClockNote>();
  #samples?: ClockNote[];
  /** The offset to use if none was measured. */
  fallback = 0;

  /** Takes the notes of all the host's ranks, so that they stay exactly aligned with each other. */
  add(note: ClockNote): void {
    const best = this.#bestOfRound.get(note.round);
    if (!best || note.error <= best.error) this.#bestOfRound.set(note.round, note);
    this.#samples = undefined;
  }

  get isMeasured(): boolean {
    return this.#bestOfRound.size > 0;
  }

  /** The largest error of any round, in microseconds. */
  get error(): number {
    return [...this.#bestOfRound.values()].reduce((most, { error }) => Math.max(most, error), 0);
  }

  /** Interpolates the offset between rounds, and keeps it constant before and after them. */
  align(time: number): number {
    const samples = (this.#samples ??= [...this.#bestOfRound.values()].sort((a, b) => a.at - b.at));
    if (samples.length === 0) return time + this.fallback;
    let low = 0;
    for (let high = samples.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (samples[middle]!.at <= time) low = middle + 1;
      else high = middle;
    }
    const before = samples[Math.max(low - 1, 0)]!;
    const after = samples[Math.min(low, samples.length - 1)]!;
    const fraction = before === after ? 0 : (time - before.at) / (after.at - before.at);
    return time + before.offset + fraction * (after.offset - before.offset);
  }
}
