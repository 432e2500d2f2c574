// What a Node rank tells its launcher as it begins to exit with an error. Exiting takes a while, and
// its peers may be quicker to fail for want of it, so the order of exits is no guide to the cause.

/** Holds the launcher's process id, if it listens for last words. */
export const LAUNCHER_VARIABLE = 'COLLECTIVES_INTERNAL_LAUNCHER';
export const EXIT_REPORT_FD = 3;

/** Sent as one line of JSON. */
export interface ExitReport {
  status: number;
  /** The first line of the uncaught error. */
  error?: string;
  /** Whether that error puts the fault on another rank. */
  blamesPeer?: boolean;
}
