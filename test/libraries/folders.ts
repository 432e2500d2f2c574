// Scratch folders, and an environment that leads to nothing on the real host.
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';

const SEARCH_VARIABLES = [
  'COLLECTIVES_BKCL_PATH',
  'COLLECTIVES_HCCL_PATH',
  'CONDA_PREFIX',
  'CXX',
  'KUNLUN_HOME',
  'LD_LIBRARY_PATH',
  'PYTHONPATH',
  'VIRTUAL_ENV',
  'XDG_CACHE_HOME',
];

/** The folder's name needs quoting, both in a shell and in the lists that linkers take. */
export function scratchHost(): (...path: string[]) => string {
  const root = realpathSync(mkdtempSync(join(tmpdir(), `it's a "host", $HOME-`)));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(root, { recursive: true });
  });
  for (const name of SEARCH_VARIABLES) vi.stubEnv(name, undefined);
  for (const [name, folder] of Object.entries({ HOME: 'home', TMPDIR: 'tmp' })) {
    mkdirSync(join(root, folder), { mode: 0o700 });
    vi.stubEnv(name, join(root, folder));
  }
  return (...path) => join(root, ...path);
}

export function write(path: string, text = '', mode = 0o644): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
  return path;
}

/** Matches an ERR_UNAVAILABLE whose message has all these pieces, in this order. */
export function unavailable(...pieces: string[]): { code: string; message: unknown } {
  const escaped = pieces.map((piece) => piece.replace(/[^\w\s]/g, '\\$&'));
  return {
    code: 'ERR_UNAVAILABLE',
    message: expect.stringMatching(new RegExp(escaped.join('.*'), 's')),
  };
}
