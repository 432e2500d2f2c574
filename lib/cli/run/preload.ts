// Loaded into each rank that is a Node program, before the program itself.
import { isMainThread } from 'node:worker_threads';
import { LAUNCHER_VARIABLE, reportOnExit } from './exit-report.js';

// The rank's own threads and children inherit this file too.
if (isMainThread && process.env[LAUNCHER_VARIABLE] === String(process.ppid)) {
  makeOutputBlocking();
  reportOnExit();
}

/** Node queues what a full pipe cannot take, and drops it at process.exit() or a crash. */
function makeOutputBlocking(): void {
  for (const stream of [process.stdout, process.stderr]) {
    (stream as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
  }
}
