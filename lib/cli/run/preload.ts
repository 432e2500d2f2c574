// Loaded into each rank that is a Node program, before the program itself.
import { writeSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';
import { LAUNCHER_VARIABLE, type ExitReport, EXIT_REPORT_FD } from './exit-report.js';

const MAX_ERROR_LENGTH = 500;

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

function reportOnExit(): void {
  let cause: Omit<ExitReport, 'status'> = {};
  process.on('uncaughtExceptionMonitor', (thrown: unknown) => {
    if (process.listenerCount('uncaughtException') > 0 || !(thrown instanceof Error)) return;
    const [error = ''] = `${thrown.name}: ${thrown.message}`.split(/:?\n/);
    cause = { error: error.slice(0, MAX_ERROR_LENGTH), blamesPeer: blamesPeer(thrown) };
  });
  process.on('exit', (status) => {
    if (status % 256 === 0) return;
    try {
      writeSync(EXIT_REPORT_FD, `${JSON.stringify({ status: status & 255, ...cause })}\n`);
    } catch {
      // The launcher has gone.
    }
  });
}

/** The program may use another copy of the package than the launcher, so this goes by shape. */
function blamesPeer({ name, code, ranks }: Error & { code?: unknown; ranks?: unknown }): boolean {
  if (name !== 'CollectiveError' || !Array.isArray(ranks)) return false;
  // In a split, `ranks` has that group's numbers, and may seem to be this rank.
  if (code === 'ERR_PEER_LOST') return true;
  return ranks.length > 0 && !ranks.includes(Number(process.env.RANK));
}
