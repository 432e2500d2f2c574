// `collectives run --trace`: has the ranks record into a temporary folder, and merges it at the end.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { messageOf } from '../../common/errors.js';
import { print, printNotice } from '../run/output.js';
import { requireWritable } from './output-file.js';

export interface Recording {
  start(): void;
  finish(): Promise<void>;
}

/** Once the job has started, a failure here costs the trace and leaves the job's status alone. */
export function recordTo(file: string): Recording {
  requireWritable('--trace', file);
  const giveUp = (error: unknown) => printNotice(`${file} was not written: ${messageOf(error)}`);
  let folder: string | undefined;
  return {
    start() {
      try {
        // TMPDIR may be relative, and a rank may change its working directory.
        folder = mkdtempSync(resolve(tmpdir(), 'collectives-trace-'));
        process.env.COLLECTIVES_TRACE = folder;
      } catch (error) {
        void giveUp(error);
      }
    },
    async finish() {
      if (folder === undefined) return;
      await merge(folder, file).catch(giveUp);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** The merge has its own process, so that Ctrl-C ends it while the launcher lives to clean up. */
async function merge(folder: string, file: string): Promise<void> {
  if (readdirSync(folder).length === 0) throw new Error('no rank joined a job');
  const command = [join(__dirname, '../main.js'), 'trace', folder, `--output=${file}`];
  const child = spawn(process.execPath, command, { stdio: ['ignore', 'pipe', 'pipe'] });
  // Standard output belongs to the job's program, and the launcher's may be closed by now.
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (bytes: Buffer) => void print(process.stderr, bytes));
  }
  const [, signal] = (await once(child, 'close')) as [number | null, NodeJS.Signals | null];
  if (signal) await printNotice(`${file} is incomplete, since ${signal} ended the merge`);
}
