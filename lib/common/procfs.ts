// What /proc says of processes. Any of them may end at any moment or belong to another user, and
// then reads as empty.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { statusOf } from './system.js';

export interface Ancestor {
  pid: number;
  /** The first 15 characters of its program's name. */
  command: string;
  /** Its command line. */
  words: string[];
  /** The variables that it started with. */
  env: NodeJS.ProcessEnv;
}

/** Matches the command of the daemon of Hydra, which launches MPICH, MVAPICH and Intel MPI. */
export const HYDRA_DAEMON = /^(hydra_)?pmi_proxy$/;

/** Lists this process, then its parent, and so on, as far as they can be seen. */
export function lineage(pid = process.pid): Ancestor[] {
  const status = statusOf(pid);
  if (!status) return [];
  const variables = fileOf(pid, 'environ').matchAll(/([^\0=]+)=([^\0]*)/g);
  const env = Object.fromEntries([...variables].map(([, name = '', value]) => [name, value]));
  const words = fileOf(pid, 'cmdline').split('\0').filter(Boolean);
  return [{ pid, command: status.command, words, env }, ...lineage(status.parent)];
}

/** Zombies are left out: in a container with no init process, nothing ever collects them. */
export function liveProcesses(): { pid: number; group: number }[] {
  return readdirSync('/proc').flatMap((entry) => {
    const pid = Number(entry);
    const status = pid > 0 ? statusOf(pid) : undefined;
    return status && status.state !== 'Z' ? { pid, group: status.group } : [];
  });
}

/** The value of one line of a process's `status` file. */
export function statusField(pid: number, name: string): string | undefined {
  return new RegExp(`^${name}:\\s*(.*)`, 'm').exec(fileOf(pid, 'status'))?.[1];
}

/**
 * Returns a string that no other process of this host has had. An id alone will not do, because
 * each container counts its own, and ids are used again.
 */
export function processIdentity(pid: number): string {
  return `${linkOf(process.pid, 'ns/pid')} ${pid} ${statusOf(pid)?.startTime}`;
}

export function fileOf(pid: number, name: string): string {
  return orEmpty(() => readFileSync(`/proc/${pid}/${name}`, 'utf8'));
}

/** Returns the target of one of a process's links, such as `exe`. */
export function linkOf(pid: number, name: string): string {
  return orEmpty(() => readlinkSync(`/proc/${pid}/${name}`));
}

function orEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return '';
  }
}
