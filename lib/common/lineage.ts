// This process and its ancestors, from which it can be told what really started it.
import { readFileSync, readlinkSync } from 'node:fs';
import { statusOf } from './system.js';

export interface Ancestor {
  pid: number;
  /** The first 15 characters of its program's name. */
  command: string;
  /** Its command line. */
  words: string[];
  /** The variables that it started with. Another user's process appears to have none. */
  env: NodeJS.ProcessEnv;
}

/** Lists this process, then its parent, and so on, as far as they can be seen. */
export function lineage(pid = process.pid): Ancestor[] {
  const status = statusOf(pid);
  if (!status) return [];
  const list = (file: string) => readOrEmpty(() => readFileSync(`/proc/${pid}/${file}`, 'utf8'));
  const variables = list('environ').matchAll(/([^\0=]+)=([^\0]*)/g);
  const env = Object.fromEntries([...variables].map(([, name = '', value]) => [name, value]));
  const words = list('cmdline').split('\0').filter(Boolean);
  return [{ pid, command: status.command, words, env }, ...lineage(status.parent)];
}

/** Returns the target of one of a process's links in /proc, such as `exe`, or else ''. */
export function linkOf(pid: number, name: string): string {
  return readOrEmpty(() => readlinkSync(`/proc/${pid}/${name}`));
}

/**
 * Returns a string that no other process of this host has had. An id alone will not do, because
 * each container counts its own, and ids are used again.
 */
export function processIdentity(pid: number): string {
  return `${linkOf(process.pid, 'ns/pid')} ${pid} ${statusOf(pid)?.startTime}`;
}

/** Reading can fail, because a process may have exited or may belong to another user. */
export function readOrEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return '';
  }
}
