// Passes SIGUSR1 and SIGUSR2 on to the ranks. A signal to a whole process group would kill the
// shells in it and open a debugger port in npm, so it goes only to processes that handle it.
import { constants } from 'node:os';
import { basename } from 'node:path';
import { MARKER_SIGNAL, USER_SIGNALS, type UserSignal } from '../../common/user-signals.js';
import { printNotice } from './output.js';
import { type ProcessGroups, trySignal } from './process-groups.js';
import { linkOf, statusField } from '../../common/procfs.js';

export function forwardUserSignals(groups: ProcessGroups): void {
  for (const signal of USER_SIGNALS) process.on(signal, () => forward(signal, groups));
}

function forward(signal: UserSignal, groups: ProcessGroups): void {
  const ranks = groups.members().map((pids) => pids.filter((pid) => handles(pid, signal)));
  for (const pid of ranks.flat()) trySignal(pid, signal);
  const missed = ranks.filter((pids) => pids.length === 0).length;
  if (ranks.length === 0) {
    void printNotice(`${signal} was not passed on, since no rank is running`);
  } else if (missed > 0) {
    void printNotice(
      `${signal} was not passed on to ${missed} of ${ranks.length} ranks, which are still starting or have no handler for it`,
    );
  }
}

function handles(pid: number, signal: UserSignal): boolean {
  const caught = BigInt(`0x${statusField(pid, 'SigCgt') ?? 0}`);
  const catches = (name: NodeJS.Signals) =>
    ((caught >> BigInt(constants.signals[name] - 1)) & 1n) === 1n;
  if (!catches(signal)) return false;
  if (catches(MARKER_SIGNAL)) return true;
  // Bash with an EXIT trap catches every fatal signal, even this one, only to clean up and die.
  if (catches('SIGVTALRM')) return false;
  return signal !== 'SIGUSR1' || !isNode(linkOf(pid, 'exe'));
}

function isNode(executable: string): boolean {
  return executable === process.execPath || /^node(js)?(?![a-z_])/.test(basename(executable));
}
