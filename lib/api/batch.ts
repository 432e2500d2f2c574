// Sends and receives that are issued together form a batch, so that two ranks can each send to the
// other and then receive without a deadlock. It stays open until the program makes a collective or
// yields. The addon may start it before then.
import { resultOf } from '../addon/completions.js';
import {
  addon,
  errorOf,
  type CommunicatorHandle,
  type Completion,
  type DeviceView,
  type Failure,
} from '../addon/index.js';

export interface BatchEntry {
  batch: Batch;
  index: number;
}

export class Batch {
  /** This thread's open batches, of which each communicator has one at most. */
  static readonly #open: Batch[] = [];

  #size = 0;
  settle!: (completion: Completion | Promise<Completion>) => void;
  readonly completion = new Promise<Completion>((resolve) => (this.settle = resolve));

  constructor(private readonly handle: CommunicatorHandle) {
    Batch.#open.push(this);
  }

  /** Call this before blocking the thread, since a peer may be waiting for one of them. */
  static startAll(): void {
    for (const { handle } of Batch.#open) addon().startBatch(handle);
  }

  /** Call this after issuing a copy to or from `view`. */
  static onCopy(view: DeviceView): void {
    for (const { handle } of Batch.#open) addon().onCopy(handle, view);
  }

  add(): BatchEntry {
    return { batch: this, index: this.#size++ };
  }

  close(): void {
    // Their order does not matter, and `splice` would allocate.
    const last = Batch.#open.pop()!;
    if (last !== this) Batch.#open[Batch.#open.indexOf(this)] = last;
  }
}

/** Throws if the whole batch failed, or if this one send or receive did. */
export function resultInBatch(completion: Completion, { index }: BatchEntry): undefined {
  const failure = (resultOf(completion) as (Failure | undefined)[] | undefined)?.[index];
  if (failure) throw errorOf(failure);
}
