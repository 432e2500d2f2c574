// What a rank knows of `collectives run --inspect-rank`.

/** Every rank of the job has this variable. */
export const DEBUGGED_VARIABLE = 'COLLECTIVES_INTERNAL_DEBUGGED';
/** The chosen rank has a port in this one, if the launcher could not give its Node a flag. */
export const INSPECT_PORT_VARIABLE = 'COLLECTIVES_INTERNAL_INSPECT_PORT';
export const INSPECT_HOST = '127.0.0.1';
export const INSPECT_FLAG = `--inspect-brk=${INSPECT_HOST}`;

/** Whether a debugger may hold one of the job's ranks for any length of time. */
export const IS_DEBUGGED = Boolean(process.env[DEBUGGED_VARIABLE]);

/** Returns the time limit that is in force, given the one that was asked for. */
export function limitInForce<Limit>(asked: Limit): Limit | number {
  return IS_DEBUGGED ? Infinity : asked;
}

/** Behind a script or npm, only the process that joins the job is known to be the rank. */
export async function waitForDebuggerIfChosen(): Promise<void> {
  const port = process.env[INSPECT_PORT_VARIABLE];
  if (!port) return;
  delete process.env[INSPECT_PORT_VARIABLE];
  const { open, url } = await import('node:inspector');
  if (!url()) open(Number(port), INSPECT_HOST, true);
  // eslint-disable-next-line no-debugger -- The program has loaded, so set its breakpoints now.
  debugger;
}
