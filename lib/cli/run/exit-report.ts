// What a Node rank tells its launcher as it begins to exit with an error. Exiting takes a while, and
// its peers may be quicker to fail for want of it, so the order of exits is no guide to the cause.
import { writeSync } from 'node:fs';

/** Holds the launcher's process id, if it listens for last words. */
export const LAUNCHER_VARIABLE = 'COLLECTIVES_INTERNAL_LAUNCHER';
export const EXIT_REPORT_FD = 3;
const MAX_ERROR_LENGTH = 500;

/** Sent as one line of JSON. */
export interface ExitReport {
  status: number;
  /** The first line of the uncaught error. */
  error?: string;
  /** Whether that error puts the fault on another rank. */
  blamesPeer?: boolean;
}

export function reportOnExit(): void {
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
