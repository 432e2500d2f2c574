// The test's handle on one rank's process.
import type assert from 'node:assert/strict';
import type { Socket } from 'node:net';
import type * as Api from 'node-collectives';
import { receive, send } from './channel.mjs';
import { signal, within, type Exit, type Started } from './processes.js';

/** The fields of an error that was thrown in a rank. */
export interface Failure {
  name: string;
  code?: string;
  ranks?: number[];
  status?: number;
  message: string;
  stack?: string;
}

export type TaskResult<T> = { value: T; error?: undefined } | { value?: undefined; error: Failure };

/** The first argument of every task. It lasts as long as the rank. */
export interface Context {
  rank: number;
  size: number;
  /** The built package. */
  api: typeof Api;
  /** Set by joining; a task may replace it. */
  communicator: Api.Communicator;
  /** For whatever one task leaves to the next. */
  state: Record<string, unknown>;
  assert: typeof assert;
  /** Resolves from test/support. Vitest rewrites `import()`, so a task cannot use that. */
  require: NodeJS.Require;
  sleep: (milliseconds: number) => Promise<void>;
  /** What a function throws or a promise rejects with. Rejects if there is no failure. */
  failureOf: (action: Promise<unknown> | (() => unknown)) => Promise<Failure>;
}

/**
 * A function that travels as source text, so it sees only its arguments and Node's globals; or an
 * export of an .mjs module. Its argument and its result travel as structured clones.
 */
export type Task<Argument, Result> =
  | ((context: Context, argument: Argument) => Result | Promise<Result>)
  | { module: URL; name: string };

export class Rank {
  /** Known once `connected` resolves. Under a prefix or launcher it is not `process.pid`. */
  pid = NaN;
  readonly connected: Promise<void>;
  #onConnected = () => {};
  #socket?: Socket;
  #gone = false;
  #nextId = 0;
  readonly #pending = new Map<number, (result: TaskResult<unknown>) => void>();

  constructor(
    readonly rank: number,
    /** The process that was started: under a launcher, the launcher. */
    readonly process: Started,
    private readonly deadline: number,
  ) {
    this.connected = new Promise((resolve) => (this.#onConnected = resolve));
  }

  /** Hands each new connection to the rank that it says it is. */
  static accept(socket: Socket, ranks: readonly Rank[]): void {
    let owner: Rank | undefined;
    receive(socket, (message: { rank: number; pid: number; id: number; result: never }) => {
      if (owner) return owner.#answer(message.id, message.result);
      owner = ranks[message.rank];
      if (owner) owner.#attach(socket, message.pid);
    });
  }

  get exited(): Promise<Exit> {
    return this.process.exited;
  }

  /** The task's value or error. If the process ends first, an error named `RankExited`. */
  async settle<A, R>(task: Task<A, R>, argument?: A): Promise<TaskResult<R>> {
    const id = this.#nextId++;
    const answer = new Promise<TaskResult<unknown>>((resolve) => this.#pending.set(id, resolve));
    const code =
      typeof task === 'function'
        ? { source: String(task) }
        : { module: task.module.href, name: task.name };
    if (this.#gone) this.#failPendingTasks();
    else send(this.#socket, { id, ...code, argument });
    try {
      const awaited = () => `rank ${this.rank} to finish its task\n${this.process.stderr}`;
      return (await within(this.deadline, answer, awaited)) as TaskResult<R>;
    } catch (error) {
      // Later cases on this job then fail at once, rather than each at its own deadline.
      this.kill();
      throw error;
    }
  }

  /** The task's value. Its error is thrown again here, with the same fields. */
  async run<A, R>(task: Task<A, R>, argument?: A): Promise<R> {
    const { value, error } = await this.settle(task, argument);
    if (!error) return value;
    const message = `On rank ${this.rank}: ${error.message}`;
    throw Object.assign(new Error(message), error, { message });
  }

  kill(name: NodeJS.Signals = 'SIGKILL'): void {
    if (this.#socket && !this.#gone) signal(this.pid, name);
  }

  /** Closes the socket, which leaves the rank's program free to end by itself. */
  disconnect(): void {
    this.#socket?.end();
  }

  #attach(socket: Socket, pid: number): void {
    this.#socket = socket;
    this.pid = pid;
    socket.on('close', () => {
      this.#gone = true;
      this.#failPendingTasks();
    });
    this.#onConnected();
  }

  #answer(id: number, result: TaskResult<unknown>): void {
    this.#pending.get(id)?.(result);
    this.#pending.delete(id);
  }

  #failPendingTasks(): void {
    const message = `the process ended\n${this.process.stderr}`;
    for (const id of this.#pending.keys()) {
      this.#answer(id, { error: { name: 'RankExited', message } });
    }
  }
}
