// Checks the file that a merged trace will go to, before the work that it would hold is done.
import { accessSync, constants, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { messageOf } from '../../common/errors.js';
import { parseTraceFileName } from '../../common/trace-format.js';
import { refusal } from './files.js';

/** Leaves the file as it is, so that an earlier trace survives a job that never starts. */
export function requireWritable(flag: string, path: string): void {
  try {
    if (parseTraceFileName(basename(path)))
      throw new Error(`${path} is named as a rank's trace is`);
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory() || /(^|\/)$/.test(path)) throw new Error(`"${path}" names no file`);
    // The slash makes this fail if the folder is a file.
    accessSync(stats ? path : `${dirname(path)}/`, constants.W_OK);
  } catch (cause) {
    throw refusal(`${flag} must be a file that can be written: ${messageOf(cause)}`, cause);
  }
}
