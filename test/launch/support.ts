import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { statusOf } from '../../dist/common/system.js';
import { COLLECTIVES, DEADLINE, execute, freePort, ROOT, start } from '../support/processes.js';
import type { Environment, Started } from '../support/processes.js';

/** A program that joins, reduces with four ops, and prints one line of JSON. */
export const REPORT = join(ROOT, 'test/launch/report.mjs');

export interface Report {
  rank: number;
  size: number;
  localRank: number;
  localSize: number;
  backend: string;
  card?: number;
  /**
   * Each rank gives its rank + 1, except to the product, where every eighth rank gives 2 and the
   * others 1.
   */
  results: { sum: number; prod: number; max: number; min: number };
  joinedAt: number;
  calledAt: number;
  joiningCpuMs: number;
  residentBytes: number;
}

/** The reports in a job's output, by rank. */
export function reportsIn(output: string): Report[] {
  const reports = (output.match(/\{"rank".*\}/g) ?? []).map((line) => JSON.parse(line) as Report);
  return reports.sort((a, b) => a.rank - b.rank);
}

/** What each rank of a job of that size must report. */
export function expectedReports(size: number, backend: string) {
  const results = {
    sum: (size * (size + 1)) / 2,
    prod: 2 ** Math.ceil(size / 8),
    max: size,
    min: 1,
  };
  return Array.from({ length: size }, (_, rank) => ({ rank, size, backend, results }));
}

/** A folder with these files, for the current test. */
export function folderWith(files: Record<string, string> = {}): string {
  const folder = mkdtempSync(join(tmpdir(), 'collectives-launch-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  }
  return folder;
}

/** Runs `collectives run` until it exits. */
export function run(args: readonly string[], options?: { env?: Environment; cwd?: string }) {
  return execute([...COLLECTIVES, 'run', ...args], options);
}

/** Starts a process, which is stopped at the end of the current test if it is still running. */
export function startForTest(command: readonly string[], env?: Environment, cwd?: string): Started {
  const started = start(command, env, cwd);
  onTestFinished(() => started.destroy());
  return started;
}

export function startRun(args: readonly string[], env?: Environment, cwd?: string): Started {
  return startForTest([...COLLECTIVES, 'run', ...args], env, cwd);
}

/** Makes a function that starts one launcher of a job of several hosts, all on loopback. */
export async function cluster(count: number) {
  const port = String(await freePort());
  const flags = ['--nnodes', String(count), '--master-addr', '127.0.0.1', '--master-port', port];
  return (host: number, args: readonly string[], env?: Environment) =>
    startRun([...flags, '--node-rank', String(host), ...args], {
      COLLECTIVES_TOKEN: 'a test',
      ...env,
    });
}

export function until(condition: () => unknown): Promise<unknown> {
  return vi.waitUntil(condition, { timeout: DEADLINE, interval: 20 });
}

/** The ids that the ranks print as `pid 123`, once there are that many. */
export async function announcedPids(launcher: Started, count: number): Promise<number[]> {
  const pids = () => [...launcher.stdout.matchAll(/pid (\d+)\n/g)].map(([, pid]) => Number(pid));
  await until(() => pids().length >= count);
  return pids();
}

export function isRunning(pid: number): boolean {
  return (statusOf(pid)?.state ?? 'Z') !== 'Z';
}

export function sortedLines(text: string): string[] {
  return text.split('\n').slice(0, -1).sort();
}

/** The files of app.ts, which begins with `start` and prints the 21 that its worker at `path` posts. */
export function programWithWorker(start: string, path: string): Record<string, string> {
  return {
    'app.ts': `import { Worker } from 'node:worker_threads'; ${start}
      new Worker(${path}).on('message', console.log);`,
    'loader.ts': `import { parentPort } from 'node:worker_threads';
      import { Batch } from './data.js'; ${start}
      parentPort!.postMessage(Batch.Size);`,
    'data.ts': 'export enum Batch { Size = 21 }',
  };
}

/** An ES module that has the package as `api`, and its own rank as `rank`. */
export function program(body: string): string {
  const header = `import api from ${JSON.stringify(join(ROOT, 'dist/index.js'))};
    import fs from 'node:fs';
    import { setTimeout as sleep } from 'node:timers/promises';
    const rank = Number(process.env.RANK);`;
  return join(folderWith({ 'app.mjs': header + body }), 'app.mjs');
}
