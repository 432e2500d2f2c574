// The ranks of one contender. They start on first use, and sleep on a socket between requests.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Failure, root } from '../scripts/tools.mjs';
import { CORES } from './machine.mjs';

const ANSWER_DEADLINE_MS = 120_000;
const EXIT_DEADLINE_MS = 5000;
const BIND = ['sh', join(root, 'bench/ranks/bind.sh')];

const running = new Set();

export async function stopJobs() {
  await Promise.all([...running].map((job) => job.stop()));
}

/**
 * The environment variables of each rank of a new job on this host. The port only identifies the
 * job, and is never opened.
 */
export function rankEnvironments(size) {
  const job = { MASTER_ADDR: '127.0.0.1', MASTER_PORT: 29500, COLLECTIVES_TOKEN: randomUUID() };
  return Array.from({ length: size }, (_, RANK) => ({ ...job, RANK, WORLD_SIZE: size }));
}

export class Job {
  #options;
  #started;
  #children = [];
  #links = [];
  #stderr = '';
  #fail;

  /**
   * `program(rank)` gives a rank's command, which gets the path of the socket as its last argument.
   * If there is a `launcher`, it starts all the ranks. Ranks are bound alternately to the first two
   * cores. With `bind: false` they are left to the scheduler, which may use any core, or only those
   * two if the job is `oversubscribed`. With `hosts`, each gets an equal run of the ranks, and those
   * of one host are bound to the same core.
   */
  constructor({ title, size = 2, ...options }) {
    this.title = title;
    this.size = size;
    this.ranks = Array.from({ length: size }, (_, rank) => rank);
    this.#options = options;
  }

  start() {
    return (this.#started ??= this.#start());
  }

  /** Sends each rank `request`, or `request(rank)`, and resolves to their answers. */
  async ask(request) {
    await this.start();
    const { encode = JSON.stringify } = this.#options;
    const answers = this.#links.map(async ({ socket, lines }, rank) => {
      socket.write(`${encode(typeof request === 'function' ? request(rank) : request)}\n`);
      const [line] = await once(lines, 'line');
      return JSON.parse(line);
    });
    return this.#guard(Promise.all(answers));
  }

  async stop() {
    running.delete(this);
    for (const { socket } of this.#links.filter(Boolean)) socket.end();
    const stop = async ({ child, closed }) => {
      // SIGTERM rather than SIGKILL, so that a launcher can end its ranks too.
      const timer = setTimeout(() => child.kill(), EXIT_DEADLINE_MS);
      await closed;
      clearTimeout(timer);
    };
    await Promise.all(this.#children.map(stop));
  }

  async #start() {
    running.add(this);
    const folder = mkdtempSync(join(tmpdir(), 'collectives-bench-'));
    const path = join(folder, 'driver');
    const server = createServer();
    const connected = new Promise((resolve) => {
      server.on('connection', (socket) => {
        // A rank that has died is reported when its process closes.
        const lines = createInterface({ input: socket }).on('error', () => {});
        lines.once('line', (rank) => {
          this.#links[Number(rank)] = { socket, lines };
          if (this.ranks.every((rank) => this.#links[rank])) resolve();
        });
      });
    });
    try {
      await once(server.listen(path), 'listening');
      this.#spawnRanks(path);
      await this.#guard(connected);
    } finally {
      server.close();
      rmSync(folder, { recursive: true, force: true });
    }
  }

  #spawnRanks(path) {
    const { program, launcher, bind, oversubscribed, hosts } = this.#options;
    const slotOf = (rank) => (hosts ? Math.floor((rank * hosts.length) / this.size) : rank);
    const pair = CORES.slice(0, 2);
    const cores = this.ranks.map((rank) => (bind ? pair[slotOf(rank) % pair.length] : pair.join()));
    const binding = bind || oversubscribed ? [...BIND, cores.join(' ')] : [];
    const command = (rank) => [...binding, ...program(rank), path];
    if (launcher) return this.#spawn([...launcher, ...command(0)]);
    rankEnvironments(this.size).forEach((place, rank) => {
      const { prefix = [], env } = hosts?.[slotOf(rank)] ?? {};
      this.#spawn([...prefix, ...command(rank)], { ...place, ...env });
    });
  }

  #spawn([program, ...args], place) {
    const env = { ...process.env, ...this.#options.env, ...place };
    const child = spawn(program, args, { cwd: root, env, stdio: ['ignore', 'ignore', 'pipe'] });
    child.stderr.on('data', (text) => (this.#stderr += text));
    child.on('error', (error) => (this.#stderr += error.message));
    const closed = new Promise((resolve) => child.on('close', resolve));
    closed.then(() => this.#fail('ended early'));
    this.#children.push({ child, closed });
  }

  /** Rejects if a rank ends, or the deadline passes, before `promise` settles. */
  #guard(promise) {
    let timer;
    return new Promise((resolve, reject) => {
      this.#fail = (how) => reject(new Failure(`${this.title} ${how}\n${this.#stderr}`));
      timer = setTimeout(this.#fail, ANSWER_DEADLINE_MS, 'did not answer');
      promise.then(resolve, reject);
    }).finally(() => clearTimeout(timer));
  }
}
