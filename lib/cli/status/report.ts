// A rank's answer, as native/comm/monitor.cc writes it. The rank may have another version of the
// package, so unknown fields are let through and the known ones are checked.

export interface EndedCall {
  call: string;
  /** Its place among the communicator's collectives, from 1. Sends and receives have none. */
  number?: number;
  endedMsAgo: number;
  failed: boolean;
}

export interface CommunicatorReport {
  /** `world`, followed for each split by `/`, the number of that call, `:` and the color. */
  id: string;
  rank: number;
  /** The job's number of each member. */
  jobRanks: number[];
  joined: boolean;
  calls: number;
  bytes: number;
  waitMs: number;
  /** How many calls wait behind the current one. */
  queued: number;
  /** The latest is last. */
  last: EndedCall[];
  /** `waitsFor` holds the job's numbers of the ranks that have not reached the call. */
  current?: { call: string; number?: number; ageMs: number; waitsFor: number[] };
  /** The oldest of `count` pending calls of sendObject and recvObject. */
  messages?: { call: string; count: number; ageMs: number };
}

export interface RankReport {
  backend: string;
  communicators: CommunicatorReport[];
}

type Check = (value: unknown) => boolean;

const text: Check = (value) => typeof value === 'string';
const flag: Check = (value) => typeof value === 'boolean';
const number: Check = Number.isFinite;

function optional(check: Check): Check {
  return (value) => value === undefined || check(value);
}

function listOf(check: Check): Check {
  return (value) => Array.isArray(value) && value.every(check);
}

function shape<Type>(fields: Record<keyof Type, Check>): Check {
  return (value) =>
    typeof value === 'object' &&
    value !== null &&
    Object.entries<Check>(fields).every(([key, check]) => check(Reflect.get(value, key)));
}

const call = { call: text, number: optional(number) };

const isReport = shape<RankReport>({
  backend: text,
  communicators: listOf(
    shape<CommunicatorReport>({
      id: text,
      rank: number,
      jobRanks: listOf(number),
      joined: flag,
      calls: number,
      bytes: number,
      waitMs: number,
      queued: number,
      last: listOf(shape({ ...call, endedMsAgo: number, failed: flag })),
      current: optional(shape({ ...call, ageMs: number, waitsFor: listOf(number) })),
      messages: optional(shape({ call: text, count: number, ageMs: number })),
    }),
  ),
});

export function parseReport(answer: string): RankReport | undefined {
  try {
    const value: unknown = JSON.parse(answer);
    return isReport(value) ? (value as RankReport) : undefined;
  } catch {
    return undefined;
  }
}
