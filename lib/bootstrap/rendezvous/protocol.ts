import type { Endpoint } from '../endpoint.js';
import { hmac } from './connection.js';
import { CollectiveError, describeRanks, type ErrorCode } from '../../common/errors.js';

export interface RendezvousOptions<Info> {
  endpoint: Endpoint;
  rank: number;
  size: number;
  /** Milliseconds for everyone to arrive; may be `Infinity`. */
  timeout: number;
  /**
   * This rank's entry in the roster, as JSON. Called once, when all have arrived, with the address
   * at which the others can reach this rank (TCP only).
   */
  info: (localAddress: string | undefined) => Info;
  /** Called on rank 0 with its TCP port, which the system picks if the venue's is 0. */
  onListening?: (port: number) => void;
  /** What messages call a member. The default is "rank". */
  noun?: string;
}

export interface Rendezvous<Info> {
  peers: Info[];
  /** Where each rank can be reached (TCP only). */
  addresses: (string | undefined)[];
  /** An HMAC-SHA256 under a key that all ranks share and that is fresh for this gathering. */
  sign(text: string): Buffer;
  /** Until `leave()`, resolves when any rank calls `fail` or is lost without having left. */
  failure: Promise<CollectiveError>;
  fail(error: CollectiveError): void;
  /** Resolves once every rank has called it; never, if there is a `failure` first. */
  finish(): Promise<void>;
  leave(): void;
}

interface FailureMessage {
  type: 'failure';
  code: ErrorCode;
  message: string;
  ranks: readonly number[];
  status?: number;
}

export interface PeersMessage<Info> {
  type: 'roster';
  roster: Info[];
  addresses: (string | null | undefined)[];
  salt: string;
}

/** What the others say to rank 0. `overdue` asks it to give up and name who is missing. */
export type ClientMessage<Info> =
  | { type: 'arrive'; rank: number; size: number; address?: string }
  | { type: 'hello'; hello: Info }
  | { type: 'overdue'; timeout: number }
  | { type: 'finished' }
  | { type: 'leave' }
  | FailureMessage;

/** What rank 0 says. `later` means that this meeting has failed, and to call again for the next. */
export type ServerMessage<Info> =
  | { type: 'introduce'; address?: string }
  | { type: 'later' }
  | { type: 'finished' }
  | { type: 'leave' }
  | PeersMessage<Info>
  | FailureMessage;

export function toFailure({ code, message, ranks, status }: CollectiveError): FailureMessage {
  return { type: 'failure', code, message, ranks, status };
}

export function fromFailure({ code, message, ranks, status }: FailureMessage): CollectiveError {
  return new CollectiveError(code, message, { ranks, status });
}

export function rendezvousError(message: string, ranks: number[], cause?: unknown) {
  return new CollectiveError('ERR_RENDEZVOUS', message, { ranks, cause });
}

const MAX_TIMER_MS = 2 ** 31 - 1;

/** What rank 0 and the others have in common: a deadline, one roster and one first failure. */
export abstract class RendezvousPeer<Info> {
  protected isComplete = false;
  protected left = false;
  protected error?: CollectiveError;
  protected onAllFinished?: () => void;
  #timer?: NodeJS.Timeout;
  #resolve!: (joined: Rendezvous<Info>) => void;
  #reject!: (error: CollectiveError) => void;
  #report!: (error: CollectiveError) => void;
  readonly #failure = new Promise<CollectiveError>((resolve) => (this.#report = resolve));

  constructor(protected readonly options: RendezvousOptions<Info>) {}

  run(): Promise<Rendezvous<Info>> {
    return new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
      this.setDeadline(this.options.timeout, () => this.onTimeout(this.options.timeout));
      this.start().catch((thrown: unknown) => this.fail(this.blameSelf(thrown)));
    });
  }

  protected abstract start(): Promise<void>;
  protected abstract onTimeout(timeout: number): void;
  /** Tells everyone, this rank included, unless a failure is known already. */
  protected abstract fail(error: CollectiveError): void;
  protected abstract finish(): void;
  protected abstract leave(): void;

  /** Replaces the one deadline, which lapses when the roster or a failure is delivered. */
  protected setDeadline(delay: number, action: () => void): void {
    clearTimeout(this.#timer);
    if (delay <= MAX_TIMER_MS) this.#timer = setTimeout(action, delay);
  }

  protected deliverPeers({ roster: peers, addresses, salt }: PeersMessage<Info>): void {
    clearTimeout(this.#timer);
    this.isComplete = true;
    const key = hmac(this.options.endpoint.secret, 'gathering', salt);
    this.#resolve({
      peers,
      addresses: addresses.map((address) => address ?? undefined),
      sign: (text) => hmac(key, text),
      failure: this.#failure,
      fail: (error) => {
        if (!this.left) this.fail(error);
      },
      finish: () =>
        new Promise((resolve) => {
          this.onAllFinished = resolve;
          if (!this.error) this.finish();
        }),
      leave: () => {
        if (!this.left) this.leave();
        this.left = true;
      },
    });
  }

  protected deliverError(error: CollectiveError): void {
    clearTimeout(this.#timer);
    if (!this.isComplete) this.#reject(error);
    else if (!this.left) this.#report(error);
  }

  protected name(...ranks: number[]): string {
    return describeRanks(ranks, this.options.noun);
  }

  protected lost(rank: number): CollectiveError {
    const when = this.options.noun === undefined || !this.isComplete ? ' while joining' : '';
    return rendezvousError(
      `${this.name(rank)} was lost${when}: its process ended, or its host cannot be reached. ` +
        'Its own output may say why',
      [rank],
    );
  }

  protected blameSelf(thrown: unknown): CollectiveError {
    if (thrown instanceof CollectiveError) return thrown;
    const { rank } = this.options;
    return rendezvousError(`${this.name(rank)} could not join: ${String(thrown)}`, [rank], thrown);
  }
}
