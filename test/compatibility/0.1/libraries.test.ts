// The variables that say where a vendor's library is, and how it is built and set up.
import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { cli, execute, folderWith, jsonOf, libraryOf, NODE, onCards } from './support.js';
import { program, SLOW } from './support.js';

/** Runs on a simulated host. `settings` are arguments of `env`, and replace the host's own. */
const withSettings = (vendor: string, settings: string[], command: string[]) =>
  onCards(vendor, ['env', ...settings, ...command]);

async function diagnose(vendor: string, ...settings: string[]) {
  const { stdout } = await execute(withSettings(vendor, settings, cli('doctor --json')));
  return JSON.parse(stdout).backends.find(({ name }: { name: string }) => name === vendor);
}

describe('a library', SLOW, () => {
  test('of Gaudi is found through LD_LIBRARY_PATH', async () => {
    const library = await libraryOf('hccl');
    const setting = `LD_LIBRARY_PATH=${dirname(library)}`;
    const found = await diagnose('hccl', '-u', 'COLLECTIVES_HCCL_PATH', setting);
    expect(found).toMatchObject({ available: true, library });
  });

  test('of Kunlun is found through LD_LIBRARY_PATH, KUNLUN_HOME and PYTHONPATH', async () => {
    const library = await libraryOf('bkcl');
    const wheel = join(folderWith(), 'paddle');
    mkdirSync(wheel);
    symlinkSync(dirname(library), join(wheel, 'libs'));
    for (const [setting, expected] of [
      [`LD_LIBRARY_PATH=${dirname(library)}`, library],
      [`KUNLUN_HOME=${dirname(dirname(library))}`, library],
      [`PYTHONPATH=${dirname(wheel)}`, join(wheel, 'libs/libbkcl.so')],
    ] as const) {
      const found = await diagnose('bkcl', '-u', 'COLLECTIVES_BKCL_PATH', setting);
      expect(found, setting).toMatchObject({ available: true, library: expected });
    }
  });

  test("of Kunlun gets its bridge from CXX, in XDG_CACHE_HOME's cache", async () => {
    const folder = folderWith({ compiler: '#!/bin/sh\n: > "$0.ran"\nexit 1\n' });
    const found = await diagnose('bkcl', `CXX=${folder}/compiler`, `XDG_CACHE_HOME=${folder}`);
    expect(found).toMatchObject({ available: false });
    expect(existsSync(join(folder, 'compiler.ran'))).toBe(true);
    expect(existsSync(join(folder, 'node-collectives/bkcl'))).toBe(true);
  });
});

describe('joining', SLOW, () => {
  const REPORT = [NODE, program('report.cjs')];

  test.each([
    ['bkcl', 'COLLECTIVES_BKCL_PATH', 'libbkcl.so'],
    ['hccl', 'COLLECTIVES_HCCL_PATH', 'libSynapse.so'],
  ])('%s is ERR_UNAVAILABLE when %s holds a broken library', async (vendor, name, file) => {
    const setting = `${name}=${folderWith({ [file]: 'not a library' })}`;
    const report = await jsonOf(withSettings(vendor, [setting], REPORT));
    expect(report).toMatchObject({ code: 'ERR_UNAVAILABLE' });
  });

  test('is ERR_UNAVAILABLE when HCL_MAC_INFO_FILE is malformed', async () => {
    const env = { HCL_MAC_INFO_FILE: join(folderWith({ 'mac.json': '{' }), 'mac.json') };
    expect(await jsonOf(onCards('hccl', REPORT), env)).toMatchObject({ code: 'ERR_UNAVAILABLE' });
  });

  test('is ERR_RENDEZVOUS when HCCL_COMM_ID is malformed', async () => {
    const report = await jsonOf(onCards('hccl', REPORT), { HCCL_COMM_ID: '127.0.0.1' });
    expect(report).toMatchObject({ code: 'ERR_RENDEZVOUS' });
  });
});
