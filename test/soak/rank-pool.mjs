import { fork } from 'node:child_process';
import { once } from 'node:events';
import { simEnvironment } from '../sim/index.mjs';

/** A rank that says nothing for this long has hung. */
const HANG_TIMEOUT_MS = 60_000;

/** The processes that serve as ranks on one backend. */
export class RankPool {
  #children = [];

  constructor(backend) {
    this.backend = backend;
    this.hasStandIn = backend === 'bkcl' || backend === 'hccl';
    // Without a fixed threshold, glibc keeps ever larger freed arrays, which would look like a
    // leak.
    const malloc = { MALLOC_MMAP_THRESHOLD_: String(2 ** 17) };
    this.env = {
      ...process.env,
      ...malloc,
      ...(this.hasStandIn && simEnvironment(backend, { inline: true })),
    };
  }

  /** Resolves to the rank's result, or to its exit if it ends first. */
  run(rank, task, details, onJoined) {
    const child = (this.#children[rank] ??= fork(new URL('rank.mjs', import.meta.url), {
      env: this.env,
      serialization: 'advanced',
      // A young generation that grew would look like a leak.
      execArgv: ['--expose-gc', '--max-semi-space-size=2'],
    }));
    let timer;
    return new Promise((resolve, reject) => {
      timer = setTimeout(() => reject(new Error(`Rank ${rank} hangs`)), HANG_TIMEOUT_MS);
      child.on('exit', (status, signal) => {
        this.#children[rank] = undefined;
        resolve({ exit: signal ?? status });
      });
      child.on('message', (message) => {
        timer.refresh();
        if (message.joined) onJoined();
        if (message.result) resolve(message.result);
      });
      child.send({ task, rank, backend: this.backend, deviceIndex: rank, ...details });
    }).finally(() => {
      clearTimeout(timer);
      child.removeAllListeners('exit').removeAllListeners('message');
    });
  }

  signal(rank, name) {
    this.#children[rank]?.kill(name);
  }

  async killAll() {
    const children = this.#children.splice(0).filter((child) => child?.kill('SIGKILL'));
    await Promise.all(children.map((child) => once(child, 'exit')));
  }
}
