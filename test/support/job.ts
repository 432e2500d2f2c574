// The harness that tests use to start jobs of real rank processes, without `collectives run`. The
// test stays in vitest's process, and sends functions to run on each rank's main thread.
//
//   const job = useJob(3, { options: { backend: 'mock' } });
//   test('sums', async () => {
//     expect(await job.run(({ communicator, rank }) => communicator.allreduce(rank))).toEqual([3, 3, 3]);
//   });
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Options } from 'node-collectives';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { DEADLINE, freePort, ROOT, start, within } from './processes.js';
import type { Environment, Exit } from './processes.js';
import { Rank, type TaskResult, type Task } from './rank.js';

export type { Context, Failure, TaskResult, Rank, Task } from './rank.js';

type PerRank<T> = T | ((rank: number) => T);

export interface JobOptions {
  /** How ranks get their communicator: by `init` (the default), by `connect`, or not at all. */
  join?: 'init' | 'connect' | false;
  /** The options of that call. */
  options?: Options;
  env?: PerRank<Environment>;
  /** Goes before each rank's command, as in `['ip', 'netns', 'exec', name]`. */
  prefix?: PerRank<readonly string[]>;
  /** One command that starts all the ranks and sets their variables, as in `['mpirun', '-n', '2']`. */
  launcher?: readonly string[];
  /** Flags for each rank's Node, such as `--expose-gc`. */
  nodeFlags?: readonly string[];
  /** Milliseconds for starting, and for each task. A rank that misses it is killed. */
  deadline?: number;
}

const EXIT_DEADLINE = 20_000;

export class Job {
  readonly ranks: Rank[] = [];
  readonly #server = createServer((socket) => Rank.accept(socket, this.ranks));
  /** A folder for the tests' own files, which is removed when the job ends. */
  folder = '';

  constructor(readonly size: number) {}

  async start(options: JobOptions = {}): Promise<this> {
    try {
      await this.#spawn(options);
      await this.#join(options);
      return this;
    } catch (error) {
      await this.kill();
      throw error;
    }
  }

  /** Runs a task on every rank. Resolves to the values by rank, or rejects with the first error. */
  run<A, R>(task: Task<A, R>, argument?: A): Promise<R[]> {
    return Promise.all(this.ranks.map((rank) => rank.run(task, argument)));
  }

  /** As `run`, with an argument for each rank. */
  runEach<A, R>(task: Task<A, R>, argumentsByRank: readonly A[]): Promise<R[]> {
    return Promise.all(this.ranks.map((rank) => rank.run(task, argumentsByRank[rank.rank])));
  }

  /** Runs a task on every rank, and resolves to each one's value or error. */
  settle<A, R>(task: Task<A, R>, argument?: A): Promise<TaskResult<R>[]> {
    return Promise.all(this.ranks.map((rank) => rank.settle(task, argument)));
  }

  /** Lets the ranks' programs end by themselves, and says how each did. Rejects if one lingers. */
  async finish(): Promise<Exit[]> {
    for (const rank of this.ranks) rank.disconnect();
    try {
      return await within(EXIT_DEADLINE, this.#exits(), 'the ranks to end by themselves');
    } finally {
      await this.kill();
    }
  }

  /** Ends whatever is left of the job. It is safe to call more than once. */
  async kill(): Promise<void> {
    for (const rank of this.ranks) {
      rank.kill();
      rank.process.destroy();
    }
    this.#server.close();
    if (this.folder) rmSync(this.folder, { recursive: true, force: true });
    await within(EXIT_DEADLINE, this.#exits(), 'the killed ranks to end');
  }

  /** All that the ranks have written to standard error. */
  get stderr(): string {
    return [...new Set(this.ranks.map((rank) => rank.process))].map((it) => it.stderr).join('');
  }

  #exits(): Promise<Exit[]> {
    return Promise.all(this.ranks.map((rank) => rank.exited));
  }

  async #spawn(options: JobOptions): Promise<void> {
    const { env = {}, prefix = [], launcher, nodeFlags = [], deadline = DEADLINE } = options;
    // A path, unlike an abstract name, can be reached from another network namespace.
    this.folder = mkdtempSync(join(tmpdir(), 'collectives-test-'));
    const socketPath = join(this.folder, 'channel');
    await once(this.#server.listen(socketPath), 'listening');

    const size = String(this.size);
    const program = join(ROOT, 'test/support/rank-program.mjs');
    const command = [process.execPath, ...nodeFlags, program, socketPath, size];
    const shared = launcher && start([...launcher, ...command], forRank(env, 0));
    const address = { MASTER_ADDR: '127.0.0.1', MASTER_PORT: String(await freePort()) };
    for (let rank = 0; rank < this.size; rank++) {
      const place =
        options.join === 'connect' ? {} : { RANK: String(rank), WORLD_SIZE: size, ...address };
      const child =
        shared ??
        start([...forRank(prefix, rank), ...command, String(rank)], {
          ...place,
          ...forRank(env, rank),
        });
      this.ranks.push(new Rank(rank, child, deadline));
    }

    const connected = Promise.all(this.ranks.map((rank) => rank.connected));
    const early = Promise.race([connected, ...this.ranks.map((rank) => rank.exited)]);
    const first = await within(deadline, early, () => `the ranks to start\n${this.stderr}`);
    if (!Array.isArray(first)) throw new Error(`A rank ended as it started\n${this.stderr}`);
  }

  async #join({ join = 'init', options }: JobOptions): Promise<void> {
    if (!join) return;
    const id = join === 'connect' && (await this.ranks[0]?.run(({ api }) => api.createId()));
    await this.run(
      async (context, { id, options }) => {
        const { api, rank, size } = context;
        context.communicator = await (id
          ? api.connect({ id, rank, size, ...options })
          : api.init(options));
      },
      { id, options },
    );
  }
}

function forRank<T extends object>(setting: PerRank<T>, rank: number): T {
  return typeof setting === 'function' ? setting(rank) : setting;
}

/** A job for the current test alone, killed when the test ends. */
export function startJob(size: number, options?: JobOptions): Promise<Job> {
  const job = new Job(size);
  onTestFinished(() => job.kill());
  return job.start(options);
}

/** A job that the tests of the current file or `describe` share. Its ranks must end cleanly. */
export function useJob(
  size: number,
  options?: JobOptions | (() => JobOptions | Promise<JobOptions>),
): Job {
  const job = new Job(size);
  let started = false;
  beforeAll(async () => {
    await job.start(typeof options === 'function' ? await options() : options);
    started = true;
  });
  afterAll(async () => {
    if (!started) return;
    const exits = await job.finish();
    if (exits.some(({ status }) => status !== 0)) {
      throw new Error(`The ranks ended with ${JSON.stringify(exits)}\n${job.stderr}`);
    }
  });
  return job;
}
