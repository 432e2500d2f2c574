// How the build gets Gloo's source. No test here asks a mirror.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { randomUUID } from 'node:crypto';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useFolder } from '../support/commands.js';
import { execute, ROOT } from '../support/processes.js';

const NAME = 'gloo_0.0~git20231202.5354032.orig.tar.xz';
const caches = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
const archive = join(caches, 'node-collectives-dev', NAME);
const folder = useFolder();

/** Runs the script in a checkout of its own, on a host whose apt has no mirror. */
async function provide(source: string | undefined, cache = join(folder, randomUUID())) {
  const checkout = join(folder, randomUUID());
  cpSync(join(ROOT, 'scripts'), join(checkout, 'scripts'), { recursive: true });
  mkdirSync(join(checkout, 'bin'));
  writeFileSync(join(checkout, 'bin/apt-get'), '#!/bin/sh\n', { mode: 0o755 });
  const PATH = `${checkout}/bin:${process.env.PATH}`;
  const env = { PATH, XDG_CACHE_HOME: cache, COLLECTIVES_GLOO_SOURCE: source };
  const result = await execute([process.execPath, join(checkout, 'scripts/gloo.mjs')], { env });
  return { ...result, cache, unpacked: join(checkout, 'third_party') };
}

test.each([
  ['no mirror', undefined, 'no Debian mirror'],
  ['a missing file', join(ROOT, 'absent.tar.xz'), 'ENOENT'],
  ['another file', join(ROOT, 'LICENSE'), 'does not have the SHA-256'],
])('%s fails with the fix, and leaves nothing', async (_name, source, reason) => {
  const { status, stderr, unpacked } = await provide(source);
  expect(stderr).toContain(reason);
  expect(stderr).toContain('Set COLLECTIVES_GLOO_SOURCE');
  expect([status, readdirSync(unpacked)]).toEqual([1, []]);
});

test.runIf(existsSync(archive))('an archive that was given once is kept', async () => {
  const { cache } = await provide(archive);
  const { status, stderr, unpacked } = await provide(undefined, cache);
  expect(status, stderr).toBe(0);
  const config = readFileSync(join(unpacked, 'gloo/gloo/config.h'), 'utf8');
  expect(config.match(/\w+(?= 1$)/gm)).toEqual(['GLOO_HAVE_TRANSPORT_TCP']);
});
