import { clearTimeout, setTimeout } from 'node:timers';
import type { CallObserver } from './call-observer.js';
import type { OpenDevice } from './device.js';
import { cachedPromiseOf } from './host-arrays.js';
import {
  completionOfSync,
  unrefCompletionOf,
  completionOf,
  resultOf,
} from '../addon/completions.js';
import {
  addon,
  errorOf,
  type Failure,
  type CommunicatorHandle,
  type CompletionId,
  type Completion,
} from '../addon/index.js';
import { BLOCKING, CollectiveType, HAS_PENDING_CALLS, packArgs } from '../addon/packed-args.js';
import { CollectiveError, messageOf } from '../common/errors.js';
import type { Backend, Settings } from '../common/options.js';

/** How long `close` waits for a refused call's turn, and then for a library to let go. */
const REFUSAL_GRACE_MS = 500;
const TEARDOWN_GRACE_MS = 2000;

/** What a communicator passes on to those that are split from it. */
export interface CommunicatorConfig {
  backend: Backend;
  libraries: string[];
  settings: Settings;
  device: OpenDevice | undefined;
}

/** A call that goes on in the background. `finish` makes its result, and keeps its arrays alive. */
export class Pending<Result> {
  constructor(
    readonly source: CompletionId | BatchEntry,
    readonly finish: (result: unknown) => Result,
  ) {}
}

/** Checks a call's arguments and starts it. If it throws, nothing has started. */
export type StartCall<Result> = (
  state: CommunicatorState,
  data: unknown,
  options: unknown,
) => Result | Pending<Result>;

/** Sends and receives that have been issued, but not yet flushed. */
class Batch {
  size = 0;
  readonly onFlush: (() => void)[] = [];
  settle!: (completion: Completion | Promise<Completion>) => void;
  readonly completion = new Promise<Completion>((resolve) => (this.settle = resolve));
}

interface BatchEntry {
  batch: Batch;
  index: number;
}

const SUCCESS: Completion = 0;

/** The machinery behind a Communicator: how a call takes its turn, and how it settles. */
export class CommunicatorState {
  readonly native = addon();
  readonly rank: number;
  readonly size: number;
  readonly hosts: readonly number[];
  readonly device: OpenDevice | undefined;
  observer?: CallObserver;
  /** Whether the call that is being issued is a Sync one. */
  blocking = false;

  #unsettled = 0;
  #lastCompletion?: Promise<unknown>;
  #lastRefusal?: Promise<unknown>;
  #batch?: Batch;
  #closing?: Promise<void>;
  #released = false;

  constructor(
    readonly handle: CommunicatorHandle,
    readonly config: CommunicatorConfig,
  ) {
    ({ rank: this.rank, hosts: this.hosts } = this.native.place(handle));
    this.size = this.hosts.length;
    this.device = config.device;
  }

  get isClosed(): boolean {
    return this.#closing !== undefined;
  }

  /** Whether the handle can still be used, as it can while `close` waits for pending calls. */
  get isHandleValid(): boolean {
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
    type: CollectiveType,
    start: StartCall<Result>,
    data: unknown,
    options: unknown,
  ): Promise<Result> {
    let result;
    try {
      this.blocking = false;
      result = this.#start(type, start, data, options);
    } catch (error) {
      return Promise.reject(error as CollectiveError);
    }
    return result instanceof Pending ? this.#await(result) : cachedPromiseOf(result);
  }

  callSync<Result>(
    type: CollectiveType,
    start: StartCall<Result>,
    data: unknown,
    options: unknown,
  ): Result {
    this.blocking = true;
    const result = this.#start(type, start, data, options);
    if (!(result instanceof Pending)) return result;
    const { source } = result;
    if (typeof source === 'number') return result.finish(resultOf(completionOfSync(source)));
    return result.finish(resultInBatch(this.#flush(BLOCKING), source));
  }

  /** Call it last before a collective starts. Returns the flags of its word. */
  beforeCollective(type: CollectiveType): number {
    if (this.#batch) this.flush();
    this.observer?.beforeCall(type);
    return this.blocking ? BLOCKING : this.#asyncFlags();
  }

  /** Call it once the addon has added a send or a receive to its batch. */
  addToBatch(): BatchEntry {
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
    return this.#unsettled > 0 ? HAS_PENDING_CALLS : 0;
  }

  #start<Result>(type: CollectiveType, start: StartCall<Result>, data: unknown, options: unknown) {
    this.requireOpen();
    try {
      return start(this, data, options);
    } catch (thrown) {
      const error =
        thrown instanceof CollectiveError
          ? thrown
          : new CollectiveError('ERR_INVALID_ARGUMENT', messageOf(thrown), { cause: thrown });
      this.#refuse(type, options, error.message);
      throw error;
    }
  }

  /** Takes the call's turn, or this rank's next step would pair with its peers' last. */
  #refuse(type: CollectiveType, options: unknown, reason: string): void {
    if (type !== CollectiveType.send && type !== CollectiveType.recv) {
      this.flush();
      this.#lastRefusal = unrefCompletionOf(
        this.native.refuse(this.handle, packArgs(type), reason)!,
      );
      return this.observer?.afterCall(type, {});
    }
    const peer = (options as Partial<Record<string, number>> | null)?.[
      type === CollectiveType.send ? 'to' : 'from'
    ];
    if (peer === undefined || !Number.isInteger(peer) || peer < 0 || peer >= this.size) return;
    this.native.refuse(this.handle, packArgs(type, 'sum', 'uint8', peer), reason);
    this.addToBatch();
    this.observer?.afterCall(type, { peer });
    if (this.blocking) this.flush();
  }

  /** The outcome means something only to a blocking caller. */
  #flush(flags: number): Completion {
    const batch = this.#batch!;
    this.#batch = undefined;
    for (const callback of batch.onFlush) callback();
    const id = this.native.flush(this.handle, flags);
    if (id !== undefined && flags !== BLOCKING) {
      batch.settle(this.#track(id));
      return SUCCESS;
    }
    const completion = id === undefined ? SUCCESS : completionOfSync(id);
    batch.settle(completion);
    return completion;
  }

  #track(id: CompletionId): Promise<Completion> {
    this.#unsettled++;
    return (this.#lastCompletion = completionOf(id, this.#onSettled));
  }

  readonly #onSettled = (): void => {
    if (--this.#unsettled === 0) this.#lastCompletion = undefined;
  };

  async #await<Result>(pending: Pending<Result>): Promise<Result> {
    const { source } = pending;
    return pending.finish(
      typeof source === 'number'
        ? resultOf(await this.#track(source))
        : resultInBatch(await source.batch.completion, source),
    );
  }

  async #close(): Promise<void> {
    this.flush();
    await this.#lastCompletion;
    if (this.#lastRefusal) await waitAtMost(REFUSAL_GRACE_MS, this.#lastRefusal);
    this.#released = true;
    const completion = await waitAtMost(
      TEARDOWN_GRACE_MS,
      unrefCompletionOf(this.native.close(this.handle)),
    );
    resultOf(completion ?? SUCCESS);
  }
}

function resultInBatch(completion: Completion, { index }: BatchEntry): undefined {
  const failure = (resultOf(completion) as (Failure | undefined)[] | undefined)?.[index];
  if (failure) throw errorOf(failure);
}

/** Keeps the process alive meanwhile. */
export function waitAtMost<Value>(
  milliseconds: number,
  work: Promise<Value>,
): Promise<Value | undefined> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(undefined), milliseconds);
    void work.then(resolve).finally(() => clearTimeout(timer));
  });
}
