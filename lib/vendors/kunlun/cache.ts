// Chooses the folder that keeps compiled bridges. We load code from it, so nobody else may be able
// to write to it.
import { accessSync, constants, realpathSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';

import { CollectiveError, messageOf } from '../../common/errors.js';
import { makeFolder } from '../../common/make-folder.js';
import { inHome, isFile } from '../libraries.js';

const ROOT = 0;
/** The owner that root's folders appear to have inside a user namespace. */
const UNMAPPED = 65534;
const SHARED_WRITE = constants.S_IWGRP | constants.S_IWOTH;
const STICKY = 0o1000;

/** The first private folder that already holds `file`, or can be written to. */
export function cacheFolderFor(file: string): string {
  const user = process.geteuid?.() ?? ROOT;
  const chosen = process.env.XDG_CACHE_HOME ?? '';
  const candidates = [
    ...(isAbsolute(chosen) ? [chosen] : inHome('.cache')).map((it) => join(it, 'node-collectives')),
    join(tmpdir(), `node-collectives-${user}`),
  ].map((folder) => join(folder, 'bkcl'));

  const problems: string[] = [];
  for (const candidate of candidates) {
    try {
      makeFolder(candidate, 0o700);
      const folder = realpathSync(candidate);
      checkPrivate(folder, user);
      if (!isFile(join(folder, file))) accessSync(folder, constants.W_OK);
      return folder;
    } catch (error) {
      problems.push(`${candidate} (${messageOf(error)})`);
    }
  }
  throw new CollectiveError(
    'ERR_UNAVAILABLE',
    `There is no private folder to keep the BKCL bridge in. Tried ${problems.join(', ')}. ` +
      'Set XDG_CACHE_HOME to a folder that only you can write to',
  );
}

function checkPrivate(folder: string, user: number): void {
  const own = statSync(folder);
  if (own.uid !== user || own.mode & SHARED_WRITE) throw new Error('others can write to it');

  // Anyone who can write to a parent folder could replace our folder with their own.
  for (let above = folder; above !== dirname(above);) {
    above = dirname(above);
    const { uid, mode } = statSync(above);
    if (![user, ROOT, UNMAPPED].includes(uid) || (mode & SHARED_WRITE && !(mode & STICKY))) {
      throw new Error(`others can write to ${above}`);
    }
  }
}
