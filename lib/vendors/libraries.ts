// The search for a backend's library, which is the same for every backend.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, isAbsolute, join, resolve } from 'node:path';

import { addon } from '../addon/index.js';
import { CollectiveError, messageOf } from '../common/errors.js';
import type { Backend } from '../common/options.js';

/** A library that was found and loads. */
export interface Library {
  /** The files that the addon loads, in order. */
  libraries: string[];
  /** The file that people know the library by. */
  path: string;
  version: string;
}

/** The folders that a variable such as PATH lists, made absolute. A library stands for its folder. */
export function foldersIn(variable: string): string[] {
  return (process.env[variable] ?? '')
    .split(delimiter)
    .filter((entry) => entry.trim() !== '')
    .map((entry) => resolve(expandHome(entry.trim())))
    .map((entry) => (/\.(h|so[.\d]*)$/.test(entry) && isFile(entry) ? dirname(entry) : entry));
}

// Shells leave a quoted tilde as it is, and so do Dockerfiles and .env files.
function expandHome(folder: string): string {
  return /^~(\/|$)/.test(folder) ? (inHome(folder.slice(1))[0] ?? folder) : folder;
}

/**
 * Where to look for the library `file`, in order: the user's `variable`, the copy that a framework
 * has loaded into this process, LD_LIBRARY_PATH, then the usual places.
 */
export function searchFolders(variable: string, file: string, usual: readonly string[]): string[] {
  return unique([
    ...foldersIn(variable),
    ...loadedCopies(file).map(dirname),
    ...foldersIn('LD_LIBRARY_PATH'),
    ...usual,
  ]);
}

/** The real paths under which this process has loaded any version of the library `file`. */
export function loadedCopies(file: string): string[] {
  try {
    const mapped = readFileSync('/proc/self/maps', 'utf8').match(/\/.*/g) ?? [];
    return unique(mapped.filter((path) => basename(path).startsWith(file)));
  } catch {
    return [];
  }
}

/** That path in the user's home folder, or nothing for a user who has none, as in a container. */
export function inHome(path: string): string[] {
  try {
    return [homedir()].filter(isAbsolute).map((home) => join(home, path));
  } catch {
    return [];
  }
}

export function unique(paths: readonly string[]): string[] {
  return [...new Set(paths)];
}

/** Whether this is a file, or a link to one. */
export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The sorted paths of a folder's entries whose names match; none if it cannot be read. */
export function entriesOf(folder: string, pattern: RegExp): string[] {
  try {
    return readdirSync(folder)
      .filter((name) => pattern.test(name))
      .sort()
      .map((name) => join(folder, name));
  } catch {
    return [];
  }
}

/** The first file that exists, trying every name in one folder before the next folder. */
export function findFile(folders: readonly string[], names: readonly string[]): string | undefined {
  return folders.flatMap((folder) => names.map((name) => join(folder, name))).find(isFile);
}

/** The one shape of a failed search: what is missing, where it was sought, and what to do. */
export function notFound(what: string, tried: readonly string[], fix: string): CollectiveError {
  return new CollectiveError(
    'ERR_UNAVAILABLE',
    `Could not find ${what}. Tried ${tried.join(', ')}. ${fix}`,
  );
}

/** Whether a library loaded, and then one of its functions failed. */
export function isBackendError(error: unknown): boolean {
  return error instanceof CollectiveError && error.code === 'ERR_BACKEND';
}

/** Loads a vendor's libraries and gives their version, or says where they were sought and the fix. */
export function loadVersion(
  backend: Backend,
  libraries: string[],
  tried: readonly string[],
  fix: string,
): string {
  const native = addon();
  try {
    return native.libraryVersion(backend, libraries);
  } catch (cause) {
    if (isBackendError(cause)) throw cause;
    const message = `${messageOf(cause)}. It was the first found in ${tried.join(', ')}. ${fix}`;
    throw new CollectiveError('ERR_UNAVAILABLE', message, { cause });
  }
}
