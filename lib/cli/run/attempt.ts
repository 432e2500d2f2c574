// One run of this host's ranks: which of them failed first, and stopping the rest.
import { statusOf } from '../../bootstrap/processes.js';
import { GRACE_MS, type ProcessGroups } from './process-groups.js';
import { printNotice } from './output.js';
import type { Program } from './program.js';
import { type Failure, type RankSetup, runRank } from './rank.js';

/** Why a job must end before its time. */
export interface StopReason {
  message: string;
  /** What the launcher exits with. */
  status: number;
  /** The signal that the launcher received, which it passes on and then dies of. */
  signal?: NodeJS.Signals;
}

/**
 * How long a failure waits before it is taken for the cause. The likelier it is to follow from
 * another, the longer, so that the true cause overtakes it, also from another host. The other ranks
 * use this time to report what they saw.
 */
const BLAME_DELAY_MS: Record<Failure['kind'], number> = {
  killed: 250,
  own: 500,
  consequence: 2000,
};

export class Attempt {
  /** Resolves when nothing is left of any rank. */
  readonly ended: Promise<unknown>;
  /** Resolves to the first failure, or to `undefined` once every rank has succeeded. */
  readonly result: Promise<StopReason | undefined>;
  readonly #failed = new Set<number | undefined>();
  #likelyCause?: StopReason & { due: number };
  #timer?: NodeJS.Timeout;
  #resolve!: (result: StopReason | undefined) => void;

  constructor(
    program: Program,
    ranks: readonly RankSetup[],
    private readonly groups: ProcessGroups,
    isWholeJob: boolean,
  ) {
    this.result = new Promise((resolve) => (this.#resolve = resolve));
    this.ended = Promise.all(
      ranks.map((rank) =>
        runRank(program, rank, groups, (failure) => this.#recordFailure(rank, failure)),
      ),
    ).then(() => {
      if (isWholeJob || !this.#likelyCause) this.#resolve(this.#likelyCause);
    });
  }

  /** Signals the ranks, kills those that outstay their time, and waits for all. */
  async stop(signal: NodeJS.Signals): Promise<void> {
    // A rank that is already exiting may be in the middle of printing its error.
    const exiting = [...this.#failed].filter((pid) => pid && statusOf(pid));
    this.groups.signal(signal, new Set(exiting));
    // A stopped process acts on no other signal.
    this.groups.signal('SIGCONT');
    const timer = setTimeout(() => {
      void printNotice(`killing what is still running ${GRACE_MS / 1000} s after ${signal}`);
      this.groups.signal('SIGKILL');
    }, GRACE_MS);
    await this.ended;
    clearTimeout(timer);
    clearTimeout(this.#timer);
  }

  #recordFailure({ name }: RankSetup, { pid, kind, status, how }: Failure): void {
    this.#failed.add(pid);
    const due = performance.now() + BLAME_DELAY_MS[kind];
    if (this.#likelyCause && this.#likelyCause.due <= due) return;
    this.#likelyCause = { message: `${name} failed first: it ${how}`, status, due };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#resolve(this.#likelyCause), BLAME_DELAY_MS[kind]);
  }
}
