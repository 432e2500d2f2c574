// How a trace file is named and how it begins. docs/trace-format.md defines the format, whose
// records the addon writes.
import type { RankIdentity } from './status-socket.js';

/** The first line is this, followed by the version. */
export const TRACE_MAGIC = 'node-collectives trace ';
export const TRACE_VERSION = 1;

/** The second line, as JSON. */
export interface TraceHeader extends RankIdentity {
  /** The lowest rank of this rank's host. Ranks with the same one share a clock. */
  host: number;
  hostname: string;
  pid: number;
  backend: string;
  /** When the rank joined, in ISO 8601. */
  startedAt: string;
}

export function traceFileName({ job, rank }: RankIdentity): string {
  return `job-${job}-rank-${rank}.trace`;
}

export function parseTraceFileName(name: string): { job: string; rank: number } | undefined {
  const [, job, rank] = /^job-(\w+)-rank-(\d+)\.trace$/.exec(name) ?? [];
  return job === undefined ? undefined : { job, rank: Number(rank) };
}
