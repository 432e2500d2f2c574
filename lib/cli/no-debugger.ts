// main.ts imports this file first, so that SIGUSR1 leaves no debugger port open in the command.
import { disarmUserSignals } from '../common/user-signals.js';

/** Node starts its debugger from another thread, so the port may open a little after the signal. */
const RECHECK_MS = 100;

disarmUserSignals();

// A signal that came while Node itself was starting has already asked for the port.
const isAskedFor = /--inspect(?![-_]p)/.test(
  [...process.execArgv, process.env.NODE_OPTIONS].join(),
);
if (process.features.inspector && !isAskedFor) {
  void import('node:inspector').then(({ close, url }) => {
    const closeIfOpen = () => url() && close();
    // Node acts on the signal again in the event loop's first turn, which would undo an earlier close.
    setImmediate(closeIfOpen);
    setTimeout(closeIfOpen, RECHECK_MS).unref();
  });
}
