// Starts the programs and commands. It shares nothing with other tests, whose helpers may change.
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';

/** Added to the test's own variables; `undefined` removes one. */
export type Environment = Record<string, string | number | undefined>;
export type Exit = { status: number | string | null; stdout: string; stderr: string };

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
export const NODE = process.execPath;
export const PACKAGE = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
export const MAIN = join(ROOT, PACKAGE.bin.collectives);

/** The limit of a test that may be the first to use a stand-in, and so has to compile it. */
export const SLOW = { timeout: 300_000 };

export const program = (name: string) =>
  fileURLToPath(new URL(`programs/${name}`, import.meta.url));

/** A `collectives` command line. `words` is split at spaces, and `rest` is not. */
export const cli = (words: string, ...rest: string[]) => [NODE, MAIN, ...words.split(' '), ...rest];

/**
 * A command on a simulated host with eight cards, where `auto` chooses the backend. `vendor` may
 * begin with the simulator's flags.
 */
export function onCards(vendor: string, command: string[]): string[] {
  const sim = [NODE, join(ROOT, 'test/sim/run.mjs'), ...vendor.split(' ')];
  return ['env', '-u', 'COLLECTIVES_BACKEND', ...sim, ...command];
}

/** Starts a command. The backend is `cpu` unless it says otherwise, so real cards are left alone. */
export function start([file = '', ...args]: string[], env: Environment = {}, cwd = ROOT) {
  const all = { ...process.env, COLLECTIVES_BACKEND: 'cpu', ...env } as NodeJS.ProcessEnv;
  const child = spawn(file, args, { cwd, env: all });
  onTestFinished(() => void child.kill());
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
  const ended = new Promise<Exit>((resolve, reject) => {
    child.on('error', reject);
    child.on('close', (status, signal) => resolve({ status: status ?? signal, ...output }));
  });
  return { child, output, ended };
}

export function execute(command: string[], env?: Environment, cwd?: string): Promise<Exit> {
  const { child, ended } = start(command, env, cwd);
  child.stdin.end();
  return ended;
}

/** The standard output of a command that must exit with 0. */
export async function outputOf(command: string[], env?: Environment, cwd?: string) {
  const { status, stdout, stderr } = await execute(command, env, cwd);
  expect(status, stdout + stderr).toBe(0);
  return stdout;
}

export const jsonOf = async (command: string[], env?: Environment) =>
  JSON.parse(await outputOf(command, env));

/** The path of the library that a simulated host has. */
export async function libraryOf(vendor: string): Promise<string> {
  const { backends } = await jsonOf(onCards(vendor, cli('doctor --json')));
  return backends.find(({ name }: { name: string }) => name === vendor).library;
}

/** Runs commands side by side, and gives what each rank printed as JSON, in rank order. */
export async function reportsOf(...commands: [string[], Environment?][]) {
  const outputs = await Promise.all(commands.map(([command, env]) => outputOf(command, env)));
  const lines = outputs.join('').match(/\{.*\}/g) ?? [];
  return lines.map((line) => JSON.parse(line)).sort((a, b) => a.rank - b.rank);
}

/** A folder with these executable files, which lasts until the test ends. */
export function folderWith(files: Record<string, string> = {}): string {
  const folder = mkdtempSync(join(tmpdir(), 'compatibility-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o755 });
  }
  return folder;
}

// Each vitest worker has its own ports, below the ephemeral range and those derived for Slurm.
const PAIRS = 250;
const FIRST_PORT = 10_000 + 2 * PAIRS * (Number(process.env.VITEST_POOL_ID ?? 0) % 20);
let pair = randomInt(PAIRS);

/** A free loopback port. So is the next, where rank 0 listens under torchrun. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < PAIRS; tries++) {
    const port = FIRST_PORT + 2 * (pair++ % PAIRS);
    if ((await isFree(port)) && (await isFree(port + 1))) return port;
  }
  throw new Error('Every port of this worker is in use');
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}
