// The messages of the rendezvous, and the base class of its server and its client. After the
// handshake, a successful rendezvous goes like this:
//
//   client -> rank 0   arrive      the client's rank, and the size that it expects
//   rank 0 -> client   introduce   all have arrived, so the client should send its info
//   client -> rank 0   hello       the client's info
//   rank 0 -> client   roster      the info and the address of every rank
//
// These names never change, so that ranks of different versions get far enough to be told so.
//
// The connections then stay open. Rank 0 passes any `failure` on to all, and answers `finished`
// once every rank has sent it. A rank sends `leave` before it goes, so that it is not taken for
// lost.
import { abortedWhileJoining } from '../abort.js';
import { describeEndpoint, type Endpoint } from '../endpoint.js';
import type { WaitNotice } from '../wait-notice.js';
import { Timer } from '../../addon/timers.js';
import { hmac } from './connection.js';
import { whenAborted } from '../../common/abort-signal.js';
import { CollectiveError, describeRanks, type ErrorCode } from '../../common/errors.js';

export interface RendezvousOptions<Info> {
  endpoint: Endpoint;
  rank: number;
  size: number;
  /** How many milliseconds all ranks have to arrive. It may be `Infinity`. */
  timeout: number;
  /**
   * Returns this rank's info, which must survive JSON encoding. It is called once, when all ranks
   * have arrived. Over TCP, it is given the address at which the others can reach this rank.
   */
  info: (localAddress: string | undefined) => Info;
  /** This is called on rank 0, with the port that it has picked if the endpoint's is 0. */
  onListening?: (bound: Endpoint) => void;
  /** Is told whom this rank is waiting for. */
  notice?: WaitNotice;
  /** Fails the rendezvous with `ERR_ABORTED`, if it fires before all ranks have arrived. */
  signal?: AbortSignal;
  /** What error messages call a participant. The default is "rank". */
  noun?: string;
}

export interface Rendezvous<Info> {
  /** The info of every rank, in rank order. */
  peers: Info[];
  /** Where each rank can be reached (TCP only). */
  addresses: (string | undefined)[];
  /**
   * Returns an HMAC-SHA256 under a key that all ranks share and that is new for each rendezvous.
   */
  sign(text: string): Buffer;
  /**
   * Resolves when any rank calls `fail` or is lost without having left, unless this one has left.
   */
  failure: Promise<CollectiveError>;
  fail(error: CollectiveError): void;
  /** Resolves once every rank has called it. If there is a `failure` first, it never resolves. */
  finish(): Promise<void>;
  leave(): void;
}

// The names in these messages are the wire format. Ranks on different versions of this package must
// get through a rendezvous to be told that their versions differ, so do not rename them.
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

/**
 * What a client sends to rank 0. `overdue` means that the client's timeout has passed, and asks
 * rank 0 to fail the rendezvous and name the missing ranks. `missing` only asks which they are.
 */
export type ClientMessage<Info> =
  | { type: 'arrive'; rank: number; size: number; address?: string }
  | { type: 'hello'; hello: Info }
  | { type: 'overdue'; timeout: number }
  | { type: 'missing' }
  | { type: 'finished' }
  | { type: 'leave' }
  | FailureMessage;

/**
 * What rank 0 sends to a client. `later` means that this rendezvous is over, and that the client
 * should connect again for the next one.
 */
export type ServerMessage<Info> =
  | { type: 'introduce'; address?: string }
  | { type: 'later' }
  | { type: 'missing'; ranks: number[] }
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

/**
 * What the server and the client have in common. Each has one deadline, delivers the list of peers
 * once, and reports only the first failure.
 */
export abstract class RendezvousPeer<Info> {
  protected isComplete = false;
  protected left = false;
  protected error?: CollectiveError;
  protected onAllFinished?: () => void;
  #timer?: Timer;
  #resolve!: (joined: Rendezvous<Info>) => void;
  #reject!: (error: CollectiveError) => void;
  #report!: (error: CollectiveError) => void;
  readonly #failure = new Promise<CollectiveError>((resolve) => (this.#report = resolve));

  constructor(protected readonly options: RendezvousOptions<Info>) {}

  run(): Promise<Rendezvous<Info>> {
    const joined = new Promise<Rendezvous<Info>>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
      this.setDeadline(this.options.timeout, () => this.onTimeout(this.options.timeout));
      const { notice } = this.options;
      if (notice) notice.describe = () => (this.isComplete ? undefined : this.describeWait());
      this.start().catch((thrown: unknown) => this.fail(this.blameSelf(thrown)));
    });
    const { signal, rank } = this.options;
    return joined.finally(
      whenAborted(signal, (reason) => this.fail(abortedWhileJoining(rank, reason))),
    );
  }

  protected abstract start(): Promise<void>;
  protected abstract describeWait(): Promise<string | undefined> | string | undefined;
  protected abstract onTimeout(timeout: number): void;
  /** Reports the error to every rank, this one included, unless a failure is already known. */
  protected abstract fail(error: CollectiveError): void;
  protected abstract finish(): void;
  protected abstract leave(): void;

  /** Sets the deadline, replacing any earlier one. Delivering the peers or an error cancels it. */
  protected setDeadline(delay: number, action: () => void): void {
    this.#timer?.cancel();
    this.#timer = new Timer(delay, action);
  }

  protected deliverPeers({ roster: peers, addresses, salt }: PeersMessage<Info>): void {
    this.#timer?.cancel();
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
    this.#timer?.cancel();
    if (!this.isComplete) this.#reject(error);
    else if (!this.left) this.#report(error);
  }

  protected name(...ranks: number[]): string {
    return describeRanks(ranks, this.options.noun);
  }

  protected waitingFor(ranks: number[], endpoint = this.options.endpoint): string {
    const who = this.name(this.options.rank);
    return `${who} waits for ${this.name(...ranks)} at ${describeEndpoint(endpoint)}`;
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
