import { constants } from 'node:os';

/** Why a job must end before its time. */
export interface StopReason {
  message: string;
  /** What the launcher exits with. */
  status: number;
  /** The signal that the launcher received, which it passes on and then dies of. */
  signal?: NodeJS.Signals;
}

/** The status that a shell reports for a process that a signal has ended. */
export function statusForSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}
