// The host's /dev, /sys, /proc and /etc, which may be a tree in some other folder.
import { accessSync, existsSync, readdirSync, readFileSync } from 'node:fs';

export function hostPath(path: string): string {
  return (process.env.COLLECTIVES_INTERNAL_SYSROOT ?? '') + path;
}

export function exists(path: string): boolean {
  return existsSync(hostPath(path));
}

/** The file's text, trimmed; undefined if it cannot be read. */
export function readText(path: string): string | undefined {
  try {
    return readFileSync(hostPath(path), 'utf8').trim();
  } catch {
    return undefined;
  }
}

/** The names in a folder; none if it cannot be read. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(hostPath(folder));
  } catch {
    return [];
  }
}

/** Each N, ascending, for which `folder` holds an entry named `prefix` and N. */
export function numberedEntries(folder: string, prefix: string): number[] {
  return namesIn(folder)
    .filter((name) => name.startsWith(prefix) && /^\d+$/.test(name.slice(prefix.length)))
    .map((name) => Number(name.slice(prefix.length)))
    .sort((a, b) => a - b);
}

/** Whether this user has the access `mode` to a real path. */
export function hasAccess(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

export function inContainer(): boolean {
  return ['/.dockerenv', '/run/.containerenv', '/run/secrets/kubernetes.io'].some(exists);
}
