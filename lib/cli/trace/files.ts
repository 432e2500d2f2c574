// Finds the trace files of one job in a folder, and reads their headers.
import { closeSync, openSync, readdirSync, readSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { CollectiveError, messageOf } from '../../common/errors.js';
import { escapeControls } from '../../common/log.js';
import {
  parseTraceFileName,
  TRACE_MAGIC,
  TRACE_VERSION,
  type TraceHeader,
} from '../../common/trace-format.js';

export interface TraceFile {
  path: string;
  job: string;
  rank: number;
  /** It is undefined if the file ends before the header does. */
  header?: TraceHeader;
  /** Where the records lie. The end is fixed here, since a running rank still adds to its file. */
  start: number;
  end: number;
  startedAt: number;
}

export interface JobFiles {
  job: string;
  /** In order of rank. */
  files: TraceFile[];
  /** The folder's other jobs, the latest first. */
  otherJobs: string[];
}

const MAX_HEADER_BYTES = 4096;
const MAX_RANKS = 2 ** 22;

export function refusal(message: string, cause?: unknown): CollectiveError {
  return new CollectiveError('ERR_INVALID_ARGUMENT', escapeControls(message), { cause });
}

/** Chooses the job `wanted`, or else the one that started last. `path` may also be one file. */
export function findJob(path: string, wanted?: string): JobFiles {
  const all = readable(path, () => pathsAt(path)).map((it) => readable(it, () => describe(it)));
  all.sort((a, b) => b.startedAt - a.startedAt);
  const jobs = [...new Set(all.map(({ job }) => job))];
  const job = wanted ?? jobs[0];
  if (job === undefined || jobs.length === 0) {
    throw refusal(
      `${path} holds no file named job-JOB-rank-N.trace. Run the job with COLLECTIVES_TRACE set to the folder`,
    );
  }
  if (!jobs.includes(job)) throw refusal(`${path} holds no job ${job}, only ${jobs.join(', ')}`);
  return {
    job,
    files: all.filter((file) => file.job === job).sort((a, b) => a.rank - b.rank),
    otherJobs: jobs.filter((other) => other !== job),
  };
}

function readable<Result>(path: string, read: () => Result): Result {
  try {
    return read();
  } catch (cause) {
    if (cause instanceof CollectiveError) throw cause;
    const isMissing = (cause as NodeJS.ErrnoException).code === 'ENOENT';
    const reason = isMissing ? 'does not exist' : `cannot be read: ${messageOf(cause)}`;
    throw refusal(`${path} ${reason}`, cause);
  }
}

function pathsAt(path: string): string[] {
  const isFolder = statSync(path).isDirectory();
  const names = isFolder ? readdirSync(path).filter(parseTraceFileName) : [basename(path)];
  return names.map((name) => join(isFolder ? path : dirname(path), name));
}

function describe(path: string): TraceFile {
  const foreign = () => refusal(`${path} is not a trace of node-collectives`);
  const stats = statSync(path);
  if (!stats.isFile()) throw foreign();
  const bytes = firstBytesOf(path);
  const [first = '', second = '', rest] = bytes.toString().split('\n', 3);

  const version = first.startsWith(TRACE_MAGIC) ? first.slice(TRACE_MAGIC.length) : '';
  if (/^\d+$/.test(version) && Number(version) > TRACE_VERSION) {
    throw refusal(
      `${path} is a trace of version ${version}, and this release reads up to version ${TRACE_VERSION}. Upgrade node-collectives`,
    );
  }
  const expected = Buffer.from(`${TRACE_MAGIC}${TRACE_VERSION}\n`).subarray(0, bytes.length);
  if (!bytes.subarray(0, expected.length).equals(expected)) throw foreign();

  const end = stats.size;
  if (rest === undefined) {
    const named = parseTraceFileName(basename(path));
    if (!named || bytes.length === MAX_HEADER_BYTES) throw foreign();
    return { path, ...named, start: end, end, startedAt: stats.mtimeMs };
  }
  const header = parseHeader(second);
  if (!header) throw refusal(`${path} has a damaged header`);
  const start = bytes.indexOf('\n', expected.length) + 1;
  const { job, rank } = header;
  return { path, job, rank, header, start, end, startedAt: Date.parse(header.startedAt) };
}

function firstBytesOf(path: string): Buffer {
  const file = openSync(path, 'r');
  try {
    const bytes = Buffer.alloc(MAX_HEADER_BYTES);
    return bytes.subarray(0, readSync(file, bytes));
  } finally {
    closeSync(file);
  }
}

function parseHeader(line: string): TraceHeader | undefined {
  try {
    const header = JSON.parse(line) as TraceHeader;
    const { job, rank, size, host, hostname, backend, startedAt } = header;
    const isValid =
      [job, hostname, backend, startedAt].every((it) => typeof it === 'string') &&
      [rank, size, host].every((it) => Number.isInteger(it) && it >= 0 && it <= MAX_RANKS) &&
      rank < size;
    return isValid ? header : undefined;
  } catch {
    return undefined;
  }
}
