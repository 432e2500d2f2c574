// Works out, from the failures of this host's ranks, which rank is the cause.
import { describeRanks } from '../../common/errors.js';
import type { Failure, RankSetup } from './rank.js';

/**
 * How long the launcher waits before it names a failure as the cause. The more likely a failure is
 * to be the result of another, the longer it waits, so that the true cause is reported first even
 * if it happened on another host. The other ranks use this time to print what they saw.
 */
const DELAY_MS = {
  killed: 250,
  own: 500,
  stalledHere: 1000,
  stalledElsewhere: 1500,
  consequence: 2000,
};

export interface FailedRank extends Failure {
  setup: RankSetup;
  /** When the launcher learnt of the failure. */
  at: number;
}

/** Returns the failure whose wait ends first, and when it does. */
export function likelyCause(failures: readonly FailedRank[], local: readonly RankSetup[]) {
  // A rank that timed out on others, as on another communicator, was late only because of them.
  const waiting = new Set(
    failures
      .filter(({ setup, stalled }) => stalled && !stalled.includes(setup.rank))
      .map(({ setup }) => setup.rank),
  );
  const causes = failures.map(({ setup, at, kind, status, how, stalled = [] }) => {
    const culprits = stalled.filter((rank) => !waiting.has(rank)).sort((a, b) => a - b);
    if (culprits.length === 0) {
      return { message: `${setup.name} failed first: it ${how}`, status, due: at + DELAY_MS[kind] };
    }
    // The launcher of a rank's own host knows more about it, so that one reports first.
    const here = local.find(({ rank }) => rank === culprits[0]);
    const due = at + (here ? DELAY_MS.stalledHere : DELAY_MS.stalledElsewhere);
    const isOne = culprits.length === 1;
    const name = isOne && here ? here.name : describeRanks(culprits);
    const message = `${name} stalled the job: other ranks timed out waiting for ${isOne ? 'it' : 'them'}`;
    return { message, status, due };
  });
  return causes.reduce((first, cause) => (cause.due < first.due ? cause : first));
}
