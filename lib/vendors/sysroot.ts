// Reads the host's /dev, /sys, /proc and /etc. `doctor --sysroot` and the tests redirect these
// reads to a tree in another folder, so code that inspects the host must read it through this file.
import { accessSync, existsSync, readdirSync, readFileSync } from 'node:fs';

export function hostPath(path: string): string {
  return (process.env.COLLECTIVES_INTERNAL_SYSROOT ?? '') + path;
}

export function exists(path: string): boolean {
  return existsSync(hostPath(path));
}

/** Returns the file's text, trimmed, or undefined if it cannot be read. */
export function readText(path: string): string | undefined {
  try {
    return readFileSync(hostPath(path), 'utf8').trim();
  } catch {
    return undefined;
  }
}

/** Returns the names in a folder, or none if it cannot be read. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(hostPath(folder));
  } catch {
    return [];
  }
}

/** Returns the numbers of a folder's entries that start with `prefix`, in ascending order. */
export function numberedEntries(folder: string, prefix: string): number[] {
  return namesIn(folder)
    .filter((name) => name.startsWith(prefix) && /^\d+$/.test(name.slice(prefix.length)))
    .map((name) => Number(name.slice(prefix.length)))
    .sort((a, b) => a - b);
}

/** Whether this user has the access `mode` to a path. This path is not redirected. */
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
