import { clearTimeout, setTimeout } from 'node:timers';
import {
  addon,
  BEHIND_OTHERS,
  BLOCKING,
  errorOf,
  Operation,
  wordOf,
  type Failure,
  type Handle,
  type Id,
  type Outcome,
} from '../addon/index.js';
import { resolved } from './host-arrays.js';
import type { Card } from './device.js';
import type { DType, Op } from '../common/dtypes.js';
import { CollectiveError, messageOf } from '../common/errors.js';
import type { Backend, Settings } from '../common/options.js';
import { blockFor, inBackground, outcomeOf, resultOf } from '../addon/completions.js';

/** How long `close` waits for a refused call's turn, and then for a library to let go. */
const REFUSAL_GRACE_MS = 500;
const TEARDOWN_GRACE_MS = 2000;

/** What a communicator passes on to those that are split from it. */
export interface Heritage {
  backend: Backend;
  libraries: string[];
  settings: Settings;
  card: Card | undefined;
}

/** Follows a rank's calls, for the mock world. */
export interface Witness {
  /** Just before a call starts. Throws if it is a Sync call that would wait for ever. */
  admit(operation: Operation, peer?: number): void;
  record(
    operation: Operation,
    details: { op?: Op; dtype?: DType; count?: number; peer?: number },
  ): void;
  /** Call it when the split is made, and its result once the child is known. */
  split(color: number | undefined): (child: Channel) => void;
}

/** A call that goes on in the background. `finish` makes its result, and keeps its arrays alive. */
export class Pending<Result> {
  constructor(
    readonly source: Id | Place,
    readonly finish: (result: unknown) => Result,
  ) {}
}

/** Checks a call's arguments and starts it. If it throws, nothing has started. */
export type Issue<Result> = (
  channel: Channel,
  data: unknown,
  options: unknown,
) => Result | Pending<Result>;

/** Sends and receives that have been issued, but not yet flushed. */
class Batch {
  size = 0;
  readonly onFlush: (() => void)[] = [];
  settle!: (outcome: Outcome | Promise<Outcome>) => void;
  readonly outcome = new Promise<Outcome>((resolve) => (this.settle = resolve));
}

interface Place {
  batch: Batch;
  index: number;
}

const SUCCESS: Outcome = 0;

/** The machinery behind a Communicator: how a call takes its turn, and how it settles. */
export class Channel {
  readonly native = addon();
  readonly rank: number;
  readonly size: number;
  readonly hosts: readonly number[];
  readonly card: Card | undefined;
  witness?: Witness;
  /** Whether the call that is being issued is a Sync one. */
  blocking = false;

  #unsettled = 0;
  #latest?: Promise<unknown>;
  #latestRefusal?: Promise<unknown>;
  #batch?: Batch;
  #closing?: Promise<void>;
  #released = false;

  constructor(
    readonly handle: Handle,
    readonly heritage: Heritage,
  ) {
    ({ rank: this.rank, hosts: this.hosts } = this.native.place(handle));
    this.size = this.hosts.length;
    this.card = heritage.card;
  }

  get isClosed(): boolean {
    return this.#closing !== undefined;
  }

  /** Whether the handle can still be used, as it can while `close` waits for pending calls. */
  get isAlive(): boolean {
    return !this.#released;
  }

  requireOpen(): void {
    if (this.#closing === undefined) return;
    throw new CollectiveError(
      'ERR_CLOSED',
      'This communicator has been closed. Make a new one with init() or connect()',
    );
  }

  call<Result>(
    operation: Operation,
    issue: Issue<Result>,
    data: unknown,
    options: unknown,
  ): Promise<Result> {
    let result;
    try {
      this.blocking = false;
      result = this.#issue(operation, issue, data, options);
    } catch (error) {
      return Promise.reject(error as CollectiveError);
    }
    return result instanceof Pending ? this.#await(result) : resolved(result);
  }

  callSync<Result>(
    operation: Operation,
    issue: Issue<Result>,
    data: unknown,
    options: unknown,
  ): Result {
    this.blocking = true;
    const result = this.#issue(operation, issue, data, options);
    if (!(result instanceof Pending)) return result;
    const { source } = result;
    if (typeof source === 'number') return result.finish(resultOf(blockFor(source)));
    return result.finish(resultIn(this.#flush(BLOCKING), source));
  }

  /** Call it last before a collective starts. Returns the flags of its word. */
  enter(operation: Operation): number {
    if (this.#batch) this.flush();
    this.witness?.admit(operation);
    return this.blocking ? BLOCKING : this.#asyncFlags();
  }

  /** Call it once the addon has added a send or a receive to its batch. */
  placeInBatch(): Place {
    if (!this.#batch && !this.blocking) queueMicrotask(this.flush);
    const batch = (this.#batch ??= new Batch());
    return { batch, index: batch.size++ };
  }

  readonly flush = (): void => {
    if (this.#batch) this.#flush(this.#asyncFlags());
  };

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  #asyncFlags(): number {
    return this.#unsettled > 0 ? BEHIND_OTHERS : 0;
  }

  #issue<Result>(operation: Operation, issue: Issue<Result>, data: unknown, options: unknown) {
    this.requireOpen();
    try {
      return issue(this, data, options);
    } catch (thrown) {
      const error =
        thrown instanceof CollectiveError
          ? thrown
          : new CollectiveError('ERR_INVALID_ARGUMENT', messageOf(thrown), { cause: thrown });
      this.#refuse(operation, options, error.message);
      throw error;
    }
  }

  /** Takes the call's turn, or this rank's next step would pair with its peers' last. */
  #refuse(operation: Operation, options: unknown, reason: string): void {
    if (operation !== Operation.send && operation !== Operation.recv) {
      this.flush();
      this.#latestRefusal = inBackground(
        this.native.refuse(this.handle, wordOf(operation), reason)!,
      );
      return this.witness?.record(operation, {});
    }
    const peer = (options as Partial<Record<string, number>> | null)?.[
      operation === Operation.send ? 'to' : 'from'
    ];
    if (peer === undefined || !Number.isInteger(peer) || peer < 0 || peer >= this.size) return;
    this.native.refuse(this.handle, wordOf(operation, 'sum', 'uint8', peer), reason);
    this.placeInBatch();
    this.witness?.record(operation, { peer });
    if (this.blocking) this.flush();
  }

  /** The outcome means something only to a blocking caller. */
  #flush(flags: number): Outcome {
    const batch = this.#batch!;
    this.#batch = undefined;
    for (const callback of batch.onFlush) callback();
    const id = this.native.flush(this.handle, flags);
    if (id !== undefined && flags !== BLOCKING) {
      batch.settle(this.#track(id));
      return SUCCESS;
    }
    const outcome = id === undefined ? SUCCESS : blockFor(id);
    batch.settle(outcome);
    return outcome;
  }

  #track(id: Id): Promise<Outcome> {
    this.#unsettled++;
    return (this.#latest = outcomeOf(id, this.#onSettled));
  }

  readonly #onSettled = (): void => {
    if (--this.#unsettled === 0) this.#latest = undefined;
  };

  async #await<Result>(pending: Pending<Result>): Promise<Result> {
    const { source } = pending;
    return pending.finish(
      typeof source === 'number'
        ? resultOf(await this.#track(source))
        : resultIn(await source.batch.outcome, source),
    );
  }

  async #close(): Promise<void> {
    this.flush();
    await this.#latest;
    if (this.#latestRefusal) await atMost(REFUSAL_GRACE_MS, this.#latestRefusal);
    this.#released = true;
    const outcome = await atMost(TEARDOWN_GRACE_MS, inBackground(this.native.close(this.handle)));
    resultOf(outcome ?? SUCCESS);
  }
}

function resultIn(outcome: Outcome, { index }: Place): undefined {
  const failure = (resultOf(outcome) as (Failure | undefined)[] | undefined)?.[index];
  if (failure) throw errorOf(failure);
}

/** Keeps the process alive meanwhile. */
export function atMost<Value>(
  milliseconds: number,
  work: Promise<Value>,
): Promise<Value | undefined> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(undefined), milliseconds);
    void work.then(resolve).finally(() => clearTimeout(timer));
  });
}
