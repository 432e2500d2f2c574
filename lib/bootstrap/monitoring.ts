// Sets up what shows a rank to the outside: the socket that `collectives status` asks, and its trace.
import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { CollectiveError, messageOf } from '../common/errors.js';
import { makeFolder } from '../common/make-folder.js';
import { statusSocketName, type RankIdentity } from '../common/status-socket.js';
import {
  TRACE_MAGIC,
  TRACE_VERSION,
  traceFileName,
  type TraceHeader,
} from '../common/trace-format.js';

const FULL_DISK = ['ENOSPC', 'EDQUOT', 'EFBIG'];

/** `host` is the lowest rank of this rank's host. */
export function setUpMonitoring(
  identity: RankIdentity,
  host: number,
  backend: string,
): { statusSocket: string; tracePath: string | undefined } {
  const folder = process.env.COLLECTIVES_TRACE;
  const about = { host, hostname: hostname(), pid: process.pid, backend };
  return {
    statusSocket: statusSocketName(identity),
    tracePath: folder
      ? startTrace(folder, { ...identity, ...about, startedAt: new Date().toISOString() })
      : undefined,
  };
}

function startTrace(folder: string, header: TraceHeader): string | undefined {
  const path = join(folder, traceFileName(header));
  try {
    makeFolder(dirname(path));
    const text = `${TRACE_MAGIC}${TRACE_VERSION}\n${JSON.stringify(header)}\n`;
    writeFileSync(path, text, { flag: 'wx' });
    return resolve(path);
  } catch (cause) {
    if (!FULL_DISK.includes((cause as NodeJS.ErrnoException).code ?? '')) {
      const message = `COLLECTIVES_TRACE must name a folder that this user can write: ${messageOf(cause)}`;
      throw new CollectiveError('ERR_INVALID_ARGUMENT', message, { cause });
    }
    const message = `Could not write ${path}: ${messageOf(cause)}. The job goes on without this trace`;
    process.emitWarning(message, 'CollectiveWarning');
    return undefined;
  }
}
