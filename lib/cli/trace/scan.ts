// The first pass over a job's files, which finds their totals, the hosts' clocks and the straggler.
import { HostClock } from './clock.js';
import type { TraceFile } from './files.js';
import { type Ending, readRecords } from './records.js';
import { findStraggler, RepeatedWaits } from './straggler.js';
import { type CallTotals, Totals, TotalsByCall } from './totals.js';

export interface RankScan extends Ending {
  file: TraceFile;
  clock: HostClock;
  totals: Totals;
  waits: RepeatedWaits;
  /** When its first call was made and its last one ended, on its own clock. */
  first: number;
  last: number;
}

export interface JobScan {
  ranks: RankScan[];
  calls: CallTotals[];
  /** When the first call was made and the last one ended, in microseconds on rank 0's clock. */
  first: number;
  last: number;
  /** The ranks with calls whose host never measured its clock. */
  unaligned: number[];
  straggler: number | null;
}

export function scanJob(files: readonly TraceFile[]): JobScan {
  const clocks = new Map<number | undefined, HostClock>();
  const byCall = new TotalsByCall();
  const ranks = files.map((file) => {
    const clock = clocks.get(file.header?.host) ?? new HostClock();
    clocks.set(file.header?.host, clock);
    return scanRank(file, clock, byCall);
  });

  const active = ranks.filter(({ totals }) => totals.calls > 0);
  const isAligned = ({ file, clock }: RankScan) => file.header?.host === 0 || clock.isMeasured;
  const unaligned = active.filter((rank) => !isAligned(rank));
  // Such a host is drawn as if its first call had been made with the job's.
  const reference = least(active.filter(isAligned).map(alignedFirst)) ?? 0;
  for (const { clock } of unaligned) {
    const firsts = unaligned.filter((it) => it.clock === clock).map(({ first }) => first);
    clock.fallback = reference - least(firsts)!;
  }

  const first = least(active.map(alignedFirst)) ?? 0;
  const last = active.map(alignedLast).reduce((a, b) => Math.max(a, b), first);
  return {
    ranks,
    calls: byCall.sorted(),
    first,
    last,
    unaligned: unaligned.map(({ file }) => file.rank),
    straggler: stragglerAmong(active, first, last),
  };
}

const alignedFirst = ({ clock, first }: RankScan) => clock.align(first);
const alignedLast = ({ clock, last }: RankScan) => clock.align(last);

function least(values: readonly number[]): number | undefined {
  return values.length === 0 ? undefined : values.reduce((a, b) => Math.min(a, b));
}

function scanRank(file: TraceFile, clock: HostClock, byCall: TotalsByCall): RankScan {
  const totals = new Totals();
  const waits = new RepeatedWaits();
  const period = { first: Infinity, last: -Infinity };
  const ending = readRecords(file, {
    clock: (note) => clock.add(note),
    label(label) {
      const alike = byCall.of(label);
      return (call) => {
        totals.add(call, label.bytes);
        alike.add(call, label.bytes);
        waits.add(call);
        period.first = Math.min(period.first, call.start - call.queued);
        period.last = Math.max(period.last, call.start + call.duration);
      };
    },
  });
  return { file, clock, totals, waits, ...period, ...ending };
}

/** A rank that recorded fewer of its calls would seem to wait less, so that is allowed for. */
function stragglerAmong(active: readonly RankScan[], first: number, last: number): number | null {
  const ranks = active.filter(({ dropped, waits }) => dropped === 0 && waits.isKnown);
  const cut = least(ranks.filter(({ state }) => state !== 'complete').map(alignedLast));
  const waits = ranks.map((it) => ({
    rank: it.file.rank,
    waits: cut === undefined ? it.waits : waitsUntil(it, cut),
  }));
  return findStraggler(waits, (cut ?? last) - first);
}

function waitsUntil({ file, clock }: RankScan, cut: number): RepeatedWaits {
  const waits = new RepeatedWaits();
  readRecords(file, {
    label: () => (call) => {
      if (clock.align(call.start) <= cut) waits.add(call);
    },
  });
  return waits;
}
