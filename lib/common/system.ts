// Facts about processes, this host and this package.
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';

interface ProcessStatus {
  command: string;
  /** The kernel's one-letter state: `Z` for a process that has ended, `T` for a stopped one. */
  state: string;
  parent: number;
  group: number;
  /** When it started, in clock ticks since the host did. */
  startTime: number;
}

/** Reads a process's status from /proc. Returns `undefined` if there is no such process. */
export function statusOf(pid: number): ProcessStatus | undefined {
  try {
    const line = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const [, command = '', state, parent, group, start] =
      /^\d+ \((.*)\) (\S) (\d+) (\d+)(?: \S+){16} (\d+)/s.exec(line) ?? [];
    if (!state) return undefined;
    return {
      command,
      state,
      parent: Number(parent),
      group: Number(group),
      startTime: Number(start),
    };
  } catch {
    return undefined;
  }
}

/**
 * Returns a string that is equal for ranks that can reach each other's abstract Unix sockets, which
 * means the same kernel and network namespace. Host names cannot tell that: containers may share a
 * name and not a namespace, or the reverse.
 */
export function hostIdentity(): string {
  if (process.env.COLLECTIVES_INTERNAL_HOST) return process.env.COLLECTIVES_INTERNAL_HOST;
  try {
    return (
      readFileSync('/proc/sys/kernel/random/boot_id', 'utf8') + readlinkSync('/proc/self/ns/net')
    );
  } catch {
    return hostname();
  }
}

/** The version of this package. */
export function packageVersion(): string {
  const manifest = readFileSync(require.resolve('../../package.json'), 'utf8');
  return (JSON.parse(manifest) as { version: string }).version;
}
