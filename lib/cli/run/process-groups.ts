// Each rank leads a process group, so that a signal also reaches whatever it has started.
import { spawn } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { statusOf } from '../../common/system.js';
import { printNotice } from './output.js';

/** How long a process is given to exit by itself before it is killed. */
export const GRACE_MS = 5000;

/**
 * A shell that kills the ranks if the launcher dies. The launcher writes it a line with the
 * remaining groups whenever they change. Its input closes when the launcher ends, even by SIGKILL,
 * and it then kills the groups on the last line.
 */
const REAPER_SCRIPT = 'while read -r line; do left=$line; done; [ -z "$left" ] || kill -9 $left';

/** The process groups of this launcher's ranks, none of which outlives it. */
export class ProcessGroups {
  readonly #leaders = new Set<number>();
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
    for (const leader of this.#leaders) if (!except.has(leader)) signalGroup(leader, name);
  }

  /**
   * After a rank has exited, waits for the rest of its group, and kills it after the grace period.
   */
  async reap(leader: number): Promise<void> {
    const deadline = performance.now() + GRACE_MS;
    for (let pause = 5; hasLiveMembers(leader); pause = Math.min(2 * pause, 200)) {
      if (performance.now() > deadline) signalGroup(leader, 'SIGKILL');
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

/** Signals a process group. Returns false if it has no process that we may signal. */
function signalGroup(leader: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-leader, name);
  } catch {
    return false;
  }
}

/** Zombies do not count: in a container with no init process, nothing ever collects them. */
function hasLiveMembers(leader: number): boolean {
  if (!signalGroup(leader, 0)) return false;
  return readdirSync('/proc').some((entry) => {
    const status = /^\d/.test(entry) ? statusOf(Number(entry)) : undefined;
    return status?.group === leader && status.state !== 'Z';
  });
}
