// Schedulers warn of pre-emption with SIGUSR1 or SIGUSR2. In a Node process with no listener, the
// first opens a debugger port and the second is fatal. This file imports nothing, so that the
// command can load it before anything else.

export const USER_SIGNALS = ['SIGUSR1', 'SIGUSR2'] as const;
export type UserSignal = (typeof USER_SIGNALS)[number];

/**
 * /proc shows every Node process as catching SIGUSR1, for its debugger. So one that can safely be
 * sent the user signals also catches this one, which Node leaves alone and which does nothing.
 */
export const MARKER_SIGNAL = 'SIGURG';

/** Takes away the default effect of the user signals. The program's own listeners still run. */
export function disarmUserSignals(): void {
  // Several copies of the package may be loaded, and these two runtimes treat signals differently.
  if (process.listenerCount(MARKER_SIGNAL) > 0 || process.versions.bun || process.versions.deno) {
    return;
  }
  for (const signal of [...USER_SIGNALS, MARKER_SIGNAL]) process.on(signal, () => undefined);
}
