// The launcher loads this file into each rank that is a Node program, before the program itself.
import { isMainThread } from 'node:worker_threads';
import { INSPECT_FLAG } from '../../common/debugger.js';
import { disarmUserSignals } from '../../common/user-signals.js';
import { LAUNCHER_VARIABLE, reportOnExit } from './exit-report.js';

// The rank's workers and child processes inherit the flag that loads this file, and must not act.
if (isMainThread && process.env[LAUNCHER_VARIABLE] === String(process.ppid)) {
  disarmUserSignals();
  makeOutputBlocking();
  reportOnExit();
  // A child from fork() would inherit the flag, and wait for a debugger of its own.
  if (process.execArgv[0]?.startsWith(INSPECT_FLAG)) process.execArgv.shift();
}

/**
 * Node queues output that a full pipe cannot take, and would drop it at process.exit() or a crash.
 */
function makeOutputBlocking(): void {
  for (const stream of [process.stdout, process.stderr]) {
    (stream as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
  }
}
