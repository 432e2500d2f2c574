import { fork } from 'node:child_process';
import { once } from 'node:events';
import { simEnvironment } from '../sim/index.mjs';

/** A rank that says nothing for this long has hung. */
const PATIENCE_MS = 60_000;

/** The processes that serve as ranks on one backend. */
export class Crew {
  #members = [];

  constructor(backend) {
    this.backend = backend;
    this.hasStandIn = backend === 'bkcl' || backend === 'hccl';
    // Otherwise glibc keeps ever larger freed arrays, which would look like a leak.
    const malloc = { MALLOC_MMAP_THRESHOLD_: String(2 ** 17) };
    this.env = { ...process.env, ...malloc, ...(this.hasStandIn && simEnvironment(backend)) };
  }

  /** Resolves to the rank's result, or to its exit if it ends first. */
  order(rank, order, details, onJoined) {
    const member = (this.#members[rank] ??= fork(new URL('rank.mjs', import.meta.url), {
      env: this.env,
      serialization: 'advanced',
      // A young generation that grew would look like a leak.
      execArgv: ['--expose-gc', '--max-semi-space-size=2'],
    }));
    let timer;
    return new Promise((resolve, reject) => {
      timer = setTimeout(() => reject(new Error(`Rank ${rank} hangs`)), PATIENCE_MS);
      member.on('exit', (status, signal) => {
        this.#members[rank] = undefined;
        resolve({ exit: signal ?? status });
      });
      member.on('message', (message) => {
        timer.refresh();
        if (message.joined) onJoined();
        if (message.result) resolve(message.result);
      });
      member.send({ order, rank, backend: this.backend, deviceIndex: rank, ...details });
    }).finally(() => {
      clearTimeout(timer);
      member.removeAllListeners('exit').removeAllListeners('message');
    });
  }

  signal(rank, name) {
    this.#members[rank]?.kill(name);
  }

  async dismiss() {
    const members = this.#members.splice(0).filter((member) => member?.kill('SIGKILL'));
    await Promise.all(members.map((member) => once(member, 'exit')));
  }
}
