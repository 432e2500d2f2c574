// The search for a backend's library, which is the same for every backend.
import { readdirSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';

import { CollectiveError } from '../errors.js';

/** A library that was found and loads. */
export interface Library {
  /** The files that the addon loads, in order. */
  libraries: string[];
  /** The file that people know the library by. */
  path: string;
  version: string;
}

/** The folders that a variable such as PATH lists, made absolute. */
export function foldersIn(variable: string): string[] {
  return (process.env[variable] ?? '')
    .split(delimiter)
    .filter((folder) => folder.trim() !== '')
    .map((folder) => resolve(expandHome(folder.trim())));
}

// Shells leave a quoted tilde as it is, and so do Dockerfiles and .env files.
function expandHome(folder: string): string {
  return /^~(\/|$)/.test(folder) ? join(homedir(), folder.slice(1)) : folder;
}

/** Where to look, in order: the user's `variable`, LD_LIBRARY_PATH, then the usual places. */
export function searchFolders(variable: string, usual: readonly string[]): string[] {
  return [...new Set([...foldersIn(variable), ...foldersIn('LD_LIBRARY_PATH'), ...usual])];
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
