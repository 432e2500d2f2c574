// Build tools and package managers, as tests run them.
import { mkdirSync, rmSync } from 'node:fs';
import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { execute, type Environment } from './processes.js';

/** The time allowed for a step that may compile the whole addon on a busy machine. */
export const SLOW = 20 * 60_000;

/** What a command prints. Rejects with all that it said if it fails. */
export async function outputOf(
  command: readonly string[],
  options: { cwd?: string; env?: Environment } = {},
): Promise<string> {
  const { status, signal, stdout, stderr } = await execute(command, { ...options, deadline: SLOW });
  if (status === 0) return stdout;
  throw new Error(`${command.join(' ')} ended with ${signal ?? status}\n${stdout}${stderr}`);
}

/** A folder outside the checkout, which lasts as long as the tests of this file or `describe`. */
export function useFolder(): string {
  const folder = join(tmpdir(), `collectives-${randomUUID()}`);
  beforeAll(() => mkdirSync(folder));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
