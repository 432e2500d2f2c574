// Adds up calls, for a rank or for all the calls that are alike.
import type { Call, Label } from './records.js';

export class Totals {
  calls = 0;
  failed = 0;
  bytes = 0;
  queuedMs = 0;
  waitMs = 0;
  movingMs = 0;
  /** The time that `sendObject` and `recvObject` were pending, which cannot be divided further. */
  messageMs = 0;

  add(call: Call, bytes: number): void {
    this.calls++;
    if (call.failed) this.failed++;
    else this.bytes += bytes;
    if (call.sharesTimes) return;
    if (call.unordered) {
      this.messageMs += call.duration / 1000;
    } else {
      this.queuedMs += call.queued / 1000;
      this.waitMs += call.waited / 1000;
      this.movingMs += (call.duration - call.waited) / 1000;
    }
  }
}

export interface CallTotals extends Totals {
  call: string;
  operation: string;
  name?: string;
}

/** A program may give each call its own name. Those beyond this many are grouped by operation. */
const MAX_KINDS = 4096;

export class TotalsByCall {
  readonly #kinds = new Map<string, CallTotals>();

  of({ call, operation, name }: Label): CallTotals {
    const known = this.#kinds.get(call);
    if (known) return known;
    if (this.#kinds.size < MAX_KINDS) return this.#add({ call, operation, name });
    const others = `${operation}(all others)`;
    return this.#kinds.get(others) ?? this.#add({ call: others, operation });
  }

  /** Those that ran longest come first. */
  sorted(): CallTotals[] {
    const timeOf = (it: Totals) => it.waitMs + it.movingMs + it.messageMs;
    const kinds = [...this.#kinds.values()].filter(({ calls }) => calls > 0);
    return kinds.sort((a, b) => timeOf(b) - timeOf(a));
  }

  #add(kind: Omit<CallTotals, keyof Totals>): CallTotals {
    const totals = Object.assign(new Totals(), kind);
    this.#kinds.set(kind.call, totals);
    return totals;
  }
}
