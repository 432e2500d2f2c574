import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';

interface ProcessStatus {
  command: string;
  /** The kernel's letter: `Z` is a process that has ended, `T` one that is stopped. */
  state: string;
  parent: number;
  group: number;
}

/** What the kernel says of a process, if there is one with this id. */
export function statusOf(pid: number): ProcessStatus | undefined {
  try {
    const line = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const [, command = '', state, parent, group] =
      /^\d+ \((.*)\) (\S) (\d+) (\d+)/s.exec(line) ?? [];
    return state ? { command, state, parent: Number(parent), group: Number(group) } : undefined;
  } catch {
    return undefined;
  }
}

/** Equal for ranks that can reach each other's Unix sockets, whatever their hosts are called. */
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
