// The part of the screen that shows a job's communicators, with the ranks that agree on one row.
import { ascending, byId, groupBy, type JobStatus, LASTING_MS } from './jobs.js';
import type { CommunicatorReport, EndedCall } from './report.js';
import { counted, duration, type Row, someRanks, table, wrap } from './text.js';

/** One rank's view of a communicator. */
type Member = CommunicatorReport & { jobRank: number };
type Members = [Member, ...Member[]];

const MAX_IN_FULL = 3;
const MAX_IN_BRIEF = 6;
const MAX_ROWS = 6;
const LAST_CALLS = 3;

export function renderCommunicators({ ranks, heldUpBy }: JobStatus, width: number): string[] {
  const members = ranks.flatMap(({ rank, communicators }) =>
    communicators.map((it) => ({ ...it, jobRank: rank })),
  );
  const blamed = new Set(heldUpBy);
  const concernsBlamed = ({ jobRank, current }: Member) =>
    blamed.has(jobRank) || (current?.waitsFor.some((rank) => blamed.has(rank)) ?? false);
  // What a hang is about comes first, since the rest may be left out.
  const urgency = (group: Members) =>
    group.some(hasWaitedLong)
      ? 2 + Number(group.some((it) => hasWaitedLong(it) && concernsBlamed(it)))
      : Number(group.some(isMoving));
  const all = groupBy(members.sort(byId), ({ id }) => id)
    .map((group) => group.sort((a, b) => a.jobRank - b.jobRank))
    .sort((a, b) => urgency(b) - urgency(a));

  const inFull = all.filter((it, at) => at < MAX_IN_FULL && (at === 0 || urgency(it) > 0));
  const lines = inFull.flatMap((group) => {
    const guide =
      group.find(({ jobRank, last }) => blamed.has(jobRank) && last.length > 0) ?? group[0];
    return [
      '',
      ...wrap('  ', `Communicator ${titleOf(group)}`, width),
      ...table(activityRows(group, concernsBlamed), width),
      ...lastCalls(guide, width),
    ];
  });
  const others = all.slice(inFull.length);
  if (others.length === 0) return lines;
  const rows = others.slice(0, MAX_IN_BRIEF).map((it): Row => [it[0].id, inBrief(it)]);
  const rest = others.slice(MAX_IN_BRIEF);
  const waiting = rest.filter((group) => group.some(hasWaitedLong)).length;
  if (rest.length > 0)
    rows.push([`${rest.length} more`, `${waiting || 'none'} of them waiting; --json lists all`]);
  return [...lines, '', `  ${counted(others.length, 'other communicator')}`, ...table(rows, width)];
}

const titleOf = ([{ id, jobRanks }]: Members) => `${id}, of ${someRanks(ascending(jobRanks))}`;

const pendingOf = ({ current, messages }: Member) => current ?? messages;

const hasWaitedLong = (member: Member) => (pendingOf(member)?.ageMs ?? 0) >= LASTING_MS;

/** How long the rank has been in its present call, or in none. */
const ageOf = (member: Member) =>
  pendingOf(member)?.ageMs ?? member.last.at(-1)?.endedMsAgo ?? Infinity;

const isMoving = (member: Member) => ageOf(member) < LASTING_MS;

function callOf({ call, number }: Pick<EndedCall, 'call' | 'number'>): string {
  return number === undefined ? call : `#${number} ${call}`;
}

function activityRows(members: Members, comesFirst: (member: Member) => boolean): Row[] {
  // Ranks that make calls quickly are caught in different ones, which is no disagreement.
  const groups = groupBy(members, (it) => isMoving(it) || describeActivity([it], () => ''));
  groups.sort((a, b) => Number(b.some(comesFirst)) - Number(a.some(comesFirst)));
  const labelOf = (group: Member[]) => someRanks(ascending(group.map(({ jobRank }) => jobRank)));
  const rows = groups.slice(0, MAX_ROWS).map((it): Row => [labelOf(it), describeActivity(it)]);
  const rest = groups.slice(MAX_ROWS).flat();
  return rest.length > 0 ? [...rows, [labelOf(rest), 'in other calls; --json lists all']] : rows;
}

function describeActivity(group: Members, inWords = duration): string {
  const [first] = group;
  const { current, messages, queued, last, joined } = first;
  const age = inWords(Math.max(...group.map(ageOf)));
  if (!joined) return current ? `joining for ${age}` : 'joining';
  if (isMoving(first)) {
    const now = pendingOf(first);
    return now ? `making calls, such as ${callOf(now)}` : 'making calls';
  }
  const more = messages && messages.count > 1 ? ` and ${messages.count - 1} more` : '';
  if (current) {
    const whom =
      current.waitsFor.length > 0
        ? `for ${someRanks(ascending(current.waitsFor))}`
        : 'for the backend, with no rank late,';
    const behind = queued > 0 ? `, with ${queued} more queued` : '';
    const also = messages ? `; also in ${messages.call}${more}` : '';
    return `waiting ${age} ${whom} in ${callOf(current)}${behind}${also}`;
  }
  if (messages) return `waiting ${age} in ${messages.call}${more}`;
  const latest = last.at(-1);
  if (!latest) return 'no call yet';
  return `no call for ${age}, since ${callOf(latest)}${latest.failed ? ' failed' : ''}`;
}

function lastCalls({ jobRank, last }: Member, width: number): string[] {
  if (last.length === 0) return [];
  const rows = last
    .slice(-LAST_CALLS)
    .map((it): Row => [
      `${duration(it.endedMsAgo)} ago`,
      callOf(it) + (it.failed ? ', failed' : ''),
    ]);
  return [`    Last calls of rank ${jobRank}`, ...table(rows, width, '      ')];
}

function inBrief(members: Members): string {
  const telling = members.find(hasWaitedLong) ?? members.find(isMoving);
  const idleMs = Math.min(...members.map(ageOf));
  const idle = idleMs < Infinity ? `no call for ${duration(idleMs)}` : 'no call yet';
  return `${someRanks(ascending(members[0].jobRanks))}: ${telling ? describeActivity([telling]) : idle}`;
}
