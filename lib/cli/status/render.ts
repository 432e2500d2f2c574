// The screen: for each job, who holds it up, the state of its ranks, and then its communicators.
import { renderCommunicators } from './communicators.js';
import { groupBy, type JobStatus, type RankStatus, waitingRanks } from './jobs.js';
import { counted, type Row, someRanks, table, wrap } from './text.js';

const STATES: Record<RankStatus['state'], string> = {
  'in a call': 'in a call',
  'in no call': 'in JavaScript, in no call',
  stopped: 'stopped, by a signal or a native debugger',
  'not answering': 'not answering: frozen, swapping or short of CPU',
  unreadable: 'gave an answer that this version cannot read',
};

const MAX_PIDS = 64;

export function render(jobs: readonly JobStatus[], width: number): string[] {
  if (jobs.length === 0) {
    const hint = 'A rank is listed from when all have called init() until it closes or exits.';
    return ['No job of yours is running on this host.', ...wrap('', hint, width)];
  }
  return jobs.flatMap((job, at) => [...(at > 0 ? [''] : []), ...renderJob(job, width)]);
}

function renderJob(status: JobStatus, width: number): string[] {
  const { job, size, backend, ranks, absent } = status;
  const here = absent.length > 0 ? `, ${ranks.length} of them here` : '';
  const pids = ranks.slice(0, MAX_PIDS).map(({ rank, pid }) => `${rank}:${pid ?? '?'}`);
  if (ranks.length > MAX_PIDS) pids.push(`and ${ranks.length - MAX_PIDS} more in --json`);
  return [
    `Job ${job}: ${counted(size, 'rank')}${backend ? ` on ${backend}` : ''}${here}`,
    ...wrap('  ', verdictOf(status), width),
    ...table([...stateRows(status), ['  rank:pid', pids.join(' ')]], width, '  '),
    ...renderCommunicators(status, width),
  ];
}

function verdictOf({ ranks, heldUpBy }: JobStatus): string {
  const waiting = waitingRanks(ranks);
  if (heldUpBy.length > 0) return `It is held up by ${someRanks(heldUpBy)}.`;
  if (waiting.length > 0)
    return `It may be deadlocked: ${someRanks(waiting)} each wait for a rank that waits in turn.`;
  return ranks.some(({ communicators }) => communicators.length > 0)
    ? 'No collective, send or recv here has waited over a second for a late rank.'
    : 'No rank here has told what it is doing.';
}

function stateRows({ ranks, absent, heldUpBy, backend }: JobStatus): Row[] {
  const elsewhere = backend === 'cpu' ? 'closed or exited' : 'on another host, or closed or exited';
  const blamed = new Set(heldUpBy);
  const all = [
    ...ranks.map((it) => ({ rank: it.rank, pid: it.pid, text: describeState(it) })),
    ...absent.map((rank) => ({ rank, pid: undefined, text: elsewhere })),
  ];
  return groupBy(all, ({ rank, text }) => [blamed.has(rank), text])
    .sort(([a], [b]) => Number(blamed.has(b.rank)) - Number(blamed.has(a.rank)))
    .map((group) => {
      const [{ rank, pid, text }] = group;
      const label = someRanks(group.map((it) => it.rank));
      if (!blamed.has(rank)) return [`  ${label}`, text];
      return [`> ${label}`, group.length === 1 && pid ? `${text} (pid ${pid})` : text];
    });
}

function describeState({ state, communicators }: RankStatus): string {
  const hasMessages = state === 'in no call' && communicators.some(({ messages }) => messages);
  return hasMessages ? 'in no collective, with a message pending' : STATES[state];
}
