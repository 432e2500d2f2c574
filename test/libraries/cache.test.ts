// Where and when the BKCL bridge is built. The compiler here only counts its runs.
import {
  appendFileSync,
  chmodSync,
  chownSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { basename, dirname } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';

import { bridgeFor, findCompiler } from '../../dist/vendors/kunlun/bridge.js';
import { findSdk } from '../../dist/vendors/kunlun/sdk.js';
import { execute, ROOT } from '../support/processes.js';
import { scratchHost, unavailable, write } from './folders.js';

// The fake compiler writes its output in two steps, and `pause` can hold it between them.
const compilerThat = (pause = '') => `#!/bin/sh
echo run >> "$RUNS"
while [ "$1" != -o ]; do shift; done
printf half > "$2"
${pause}
printf ' and the rest' >> "$2"
`;
const WHOLE = 'half and the rest';
const SDK = [
  'include/bkcl.h',
  'include/xpu/runtime.h',
  'include/xpu/defs.h',
  'so/libbkcl.so',
  'so/libxpurt.so',
];
const USER = process.geteuid?.();

let at: ReturnType<typeof scratchHost>;
beforeEach(() => {
  at = scratchHost();
  for (const file of SDK) write(at('sdk', file));
  vi.stubEnv('COLLECTIVES_BKCL_PATH', at('sdk'));
  vi.stubEnv('CXX', write(at('bin/g++'), compilerThat(), 0o755));
  vi.stubEnv('RUNS', write(at('runs')));
});

const bridge = () => bridgeFor(findSdk());
const runs = () => readFileSync(at('runs'), 'utf8').split('\n').length - 1;
const usual = () => at('home/.cache/node-collectives/bkcl');
const fallback = () => at(`tmp/node-collectives-${USER}/bkcl`);

function bridgeInAnotherProcess() {
  const program = `
    const bridge = await require('${ROOT}dist/vendors/kunlun/bridge.js')
      .bridgeFor(require('${ROOT}dist/vendors/kunlun/sdk.js').findSdk());
    console.log(JSON.stringify([bridge, fs.statSync(bridge).ino, fs.readFileSync(bridge, 'utf8')]));`;
  return execute([process.execPath, '-e', `(async () => {${program}})()`]);
}

test('is built once, into a private folder, and then needs no compiler', async () => {
  const path = await bridge();
  expect(dirname(path)).toBe(usual());
  expect(statSync(usual()).mode & 0o777).toBe(0o700);

  vi.stubEnv('CXX', at('gone'));
  expect(await bridge()).toBe(path);
  expect(runs()).toBe(1);
});

test.for(SDK)('is built again when %s changes', async (file) => {
  const before = await bridge();
  appendFileSync(at('sdk', file), ' ');
  expect(await bridge()).not.toBe(before);
  expect(runs()).toBe(2);
});

test('is built again for another library of the same size', async () => {
  const before = await bridge();
  utimesSync(at('sdk/so/libbkcl.so'), 1, 1);
  expect(await bridge()).not.toBe(before);
});

test('is shared with a link to the same library', async () => {
  const before = await bridge();
  mkdirSync(at('links'));
  symlinkSync(at('sdk/so/libbkcl.so'), at('links/libbkcl.so'));
  vi.stubEnv('COLLECTIVES_BKCL_PATH', at('links'));
  expect(await bridge()).toBe(before);
});

test('gives eight ranks that all build at once the same whole file', async () => {
  const untilAllRun = 'until [ "$(wc -l < "$RUNS")" -ge 8 ]; do sleep 0.1; done';
  write(at('bin/g++'), compilerThat(untilAllRun));
  const ranks = await Promise.all(Array.from({ length: 8 }, bridgeInAnotherProcess));

  const path = await bridge();
  const answer = JSON.stringify([path, statSync(path).ino, WHOLE]);
  expect(ranks.map(({ stdout, stderr }) => stdout.trim() + stderr)).toEqual(Array(8).fill(answer));
  expect(readdirSync(usual())).toEqual([basename(path)]);
});

test('never serves the half-built file of a rank that was killed', async () => {
  write(at('bin/g++'), compilerThat('kill -KILL $PPID; exit'));
  expect(await bridgeInAnotherProcess()).toMatchObject({ signal: 'SIGKILL' });

  write(at('bin/g++'), compilerThat());
  expect(readFileSync(await bridge(), 'utf8')).toBe(WHOLE);
});

test('keeps nothing from a build that fails, and quotes the compiler', async () => {
  write(at('bin/g++'), compilerThat('echo "No space left on device" >&2; exit 1'));
  await expect(bridge()).rejects.toMatchObject(
    unavailable(at('bin/g++'), at('sdk/include/bkcl.h'), 'No space left on device', 'CXX'),
  );
  expect(readdirSync(usual())).toEqual([]);
});

test('follows XDG_CACHE_HOME, if it is absolute', async () => {
  vi.stubEnv('XDG_CACHE_HOME', at('cache'));
  expect(dirname(await bridge())).toBe(at('cache/node-collectives/bkcl'));
  vi.stubEnv('XDG_CACHE_HOME', 'cache');
  expect(dirname(await bridge())).toBe(usual());
});

test('uses the temporary folder for a user with no home', async () => {
  vi.stubEnv('HOME', write(at('not a folder')));
  expect(dirname(await bridge())).toBe(fallback());
});

test.for([
  ['the cache', 'home/.cache/node-collectives/bkcl'],
  ['a folder above the cache', 'home/.cache'],
] as const)('loads nothing from there if others can write to %s', async ([, folder]) => {
  await bridge();
  chmodSync(at(folder), 0o777);
  expect(dirname(await bridge())).toBe(fallback());
});

test.runIf(USER === 0)("loads nothing from another user's folder", async () => {
  await bridge();
  chownSync(at('home/.cache'), 12345, 12345);
  expect(dirname(await bridge())).toBe(fallback());
});

test('accepts a shared folder above it that is sticky, as /tmp is', async () => {
  chmodSync(at('home'), 0o1777);
  expect(dirname(await bridge())).toBe(usual());
});

test('with no private folder anywhere, names those tried and the fix', async () => {
  mkdirSync(at('shared'));
  chmodSync(at('shared'), 0o777);
  symlinkSync(at('shared'), at('home/.cache'));
  chmodSync(at('tmp'), 0o777);
  await expect(bridge()).rejects.toMatchObject(
    unavailable(usual(), `others can write to ${at('shared')}`, fallback(), 'XDG_CACHE_HOME'),
  );
  expect(runs()).toBe(0);
});

test('takes the compiler from CXX, with its arguments, or else from PATH', () => {
  vi.stubEnv('PATH', at('bin'));
  const wrapper = write(at('bin/ccache'));
  vi.stubEnv('CXX', ' ccache  g++ -m64 ');
  expect(findCompiler()).toEqual([wrapper, 'g++', '-m64']);
  vi.stubEnv('CXX', '');
  expect(findCompiler()).toEqual([at('bin/g++')]);
});

test.for([
  [undefined, 'g++, c++, clang++ on PATH'],
  ['g++-99', 'CXX, which is "g++-99"'],
] as const)('with no compiler and CXX=%s, says so', async ([chosen, tried]) => {
  vi.stubEnv('PATH', at('tmp'));
  vi.stubEnv('CXX', chosen);
  await expect(bridge()).rejects.toMatchObject(unavailable('C++ compiler', tried, 'Install g++'));
});
