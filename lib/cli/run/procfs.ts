// Reads what /proc says of other processes, any of which may end at any moment.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { statusOf } from '../../common/system.js';

/** Zombies are left out: in a container with no init process, nothing ever collects them. */
export function liveProcesses(): { pid: number; group: number }[] {
  return readdirSync('/proc').flatMap((entry) => {
    const pid = Number(entry);
    const status = pid > 0 ? statusOf(pid) : undefined;
    return status && status.state !== 'Z' ? { pid, group: status.group } : [];
  });
}

/** The value of one line of a process's `status` file. */
export function statusField(pid: number | 'self', name: string): string | undefined {
  const status = orEmpty(() => readFileSync(`/proc/${pid}/status`, 'utf8'));
  return new RegExp(`^${name}:\\s*(.*)`, 'm').exec(status)?.[1];
}

/** A process's arguments, or the NAME=value pairs that it was started with. */
export function stringsOf(pid: number, file: 'cmdline' | 'environ'): string[] {
  return orEmpty(() => readFileSync(`/proc/${pid}/${file}`, 'utf8')).split('\0');
}

export function executableOf(pid: number): string {
  return orEmpty(() => readlinkSync(`/proc/${pid}/exe`));
}

function orEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return '';
  }
}
