// Each rank leads a process group, so that a signal also reaches whatever it has started.
import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { printNotice } from './output.js';
import { liveProcesses } from '../../common/procfs.js';

/** How long a process is given to exit after a failure, or after the rank that started it. */
export const GRACE_MS = 5000;

/**
 * A shell that kills the ranks if the launcher dies. The launcher writes it a line with the
 * remaining groups whenever they change. Its input closes when the launcher ends, even by SIGKILL,
 * and it then kills the groups on the last line. A scheduler may signal every process of a job, and
 * the shell must outlast that.
 */
const REAPER_SCRIPT = `trap '' HUP INT TERM USR1 USR2
while read -r line; do left=$line; done; [ -z "$left" ] || kill -9 $left`;

/** The process groups of this launcher's ranks, none of which outlives it. */
export class ProcessGroups {
  readonly #leaders = new Set<number>();
  #isGraceRunning = false;
  readonly #reaper = spawn('/bin/sh', ['-c', REAPER_SCRIPT, 'collectives-guard'], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  readonly #reaperEnded = new Promise((resolve) => this.#reaper.once('close', resolve));

  constructor() {
    this.#reaper.on('error', ({ message }) => {
      void printNotice(`ranks will be left running if this launcher is killed: ${message}`);
    });
    this.#reaper.stdin.on('error', () => undefined);
  }

  add(leader: number): void {
    this.#leaders.add(leader);
    this.#updateReaper();
  }

  signal(name: NodeJS.Signals, except: ReadonlySet<number | undefined> = new Set()): void {
    for (const leader of this.#leaders) if (!except.has(leader)) trySignal(-leader, name);
  }

  /** The ids of the processes in each group. */
  members(): number[][] {
    const live = liveProcesses();
    return [...this.#leaders].map((leader) =>
      live.filter(({ group }) => group === leader).map(({ pid }) => pid),
    );
  }

  /** Waits for `ended`, and kills every group if that takes longer than `graceMs`. */
  async killAfter(graceMs: number, ended: Promise<unknown>, onKill: () => void): Promise<void> {
    this.#isGraceRunning = true;
    const timer = setTimeout(() => {
      onKill();
      this.signal('SIGKILL');
    }, graceMs);
    await ended;
    clearTimeout(timer);
    this.#isGraceRunning = false;
  }

  /**
   * After a rank has exited, waits for the rest of its group, and kills it after the grace period.
   * That of `killAfter` takes precedence: a shell dies of a signal at once, while the program that it
   * started is still saving its work.
   */
  async reap(leader: number): Promise<void> {
    const deadline = performance.now() + GRACE_MS;
    for (let pause = 5; hasLiveMembers(leader); pause = Math.min(2 * pause, 200)) {
      if (!this.#isGraceRunning && performance.now() > deadline) trySignal(-leader, 'SIGKILL');
      await sleep(pause);
    }
    // The system may now give this id to another process, so it must not be signalled again.
    this.#leaders.delete(leader);
    this.#updateReaper();
  }

  async close(): Promise<void> {
    this.#reaper.stdin.end();
    await this.#reaperEnded;
  }

  #updateReaper(): void {
    this.#reaper.stdin.write(`${[...this.#leaders].map((leader) => -leader).join(' ')}\n`);
  }
}

/** The status that a shell reports for a process that a signal has ended. */
export function statusForSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** Signals a process, or with a negative id a group. Returns false if there is none that we may. */
export function trySignal(id: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(id, name);
  } catch {
    return false;
  }
}

function hasLiveMembers(leader: number): boolean {
  return trySignal(-leader, 0) && liveProcesses().some(({ group }) => group === leader);
}
