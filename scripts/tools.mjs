// What the scripts share. It needs nothing but Node, since it runs before anything is installed.
import { execFileSync, spawn } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = dirname(dirname(fileURLToPath(import.meta.url)));

export const jobs = Number(process.env.JOBS) || availableParallelism();

/** A failure that its message explains, so that a stack would only be noise. */
export class Failure extends Error {}

/** Runs a script's work, and reports a Failure in one line. */
export async function main(work) {
  try {
    await work();
  } catch (error) {
    console.error(error instanceof Failure ? error.message : error);
    process.exitCode = 1;
  }
}

/** Runs a program to its end. It prints to stderr, which leaves stdout to `npm pack --json`. */
export function run(program, args, options = {}) {
  return new Promise((resolve, reject) => {
    spawn(program, args, { cwd: root, stdio: ['ignore', 2, 2], ...options })
      .on('error', (error) => reject(new Failure(`Could not run ${program}: ${error.message}`)))
      .on('close', (status, signal) => {
        if (status === 0) resolve();
        else reject(new Failure(`${[program, ...args].join(' ')} ended with ${signal ?? status}`));
      });
  });
}

/** What a program prints. */
export function outputOf(program, args) {
  return execFileSync(program, args, { cwd: root, encoding: 'utf8', stdio: ['ignore', 'pipe', 2] });
}

/** Like Promise.all, but leaves no program running behind a failure. */
export async function all(promises) {
  const failed = (await Promise.allSettled(promises)).find(({ status }) => status === 'rejected');
  if (failed) throw failed.reason;
}

/** The program that a development dependency installs. */
export function tool(name) {
  return join(root, 'node_modules', '.bin', name);
}

export function readJson(...path) {
  return JSON.parse(readFileSync(join(root, ...path), 'utf8'));
}

/** The folder above include/node, if this Node came with its headers. */
export function nodeFolder() {
  const folder = dirname(dirname(process.execPath));
  return existsSync(join(folder, 'include', 'node', 'node_api.h')) ? folder : undefined;
}

/** Runs a build tool so that it is quiet, uses every core and downloads no headers that are here. */
export async function compileAddon(program, args, variables = {}) {
  const folder = nodeFolder();
  const env = {
    MAKEFLAGS: '--silent',
    ...(folder && { npm_config_nodedir: folder }),
    ...process.env,
    JOBS: String(jobs),
    ...variables,
  };
  await run(program, args, { env }).catch((error) => {
    const needs = 'It needs Linux, Python 3, make and g++ 8 or later.';
    throw new Failure(`${error.message}\nThe addon did not build. ${needs}`);
  });
}
