// Runs the real compiler and loader on libraries that are incomplete or wrong.
import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, symlinkSync } from 'node:fs';
import { beforeEach, describe, expect, test, vi } from 'vitest';

import { execute, ROOT } from '../support/processes.js';
import { scratchHost, unavailable, write } from './folders.js';

const STUB_SDK = readFileSync(`${ROOT}test/libraries/stub-sdk.h`, 'utf8');

let at: ReturnType<typeof scratchHost>;
beforeEach(() => {
  at = scratchHost();
  vi.stubEnv('COLLECTIVES_BKCL_PATH', at('sdk'));
  vi.stubEnv('COLLECTIVES_HCCL_PATH', at('sdk/so'));
});

function compile(library: string, source: string, ...flags: string[]): string {
  const path = write(at(library));
  execFileSync('g++', ['-shared', '-fPIC', '-o', path, ...flags, '-xc++', '-'], { input: source });
  return path;
}

const without = (names: RegExp) =>
  STUB_SDK.split('\n')
    .filter((line) => !names.test(line))
    .join('\n');

function installSdk({ header = STUB_SDK, library = STUB_SDK, needs = '' }) {
  write(at('sdk/include/bkcl.h'), header);
  write(at('sdk/include/xpu/runtime.h'));
  compile('sdk/so/libxpurt.so', '');
  const flags = needs === '' ? [] : ['-Wl,--no-as-needed', needs];
  return compile('sdk/so/libbkcl.so', library, '-DIMPLEMENT', ...flags);
}

/** Finds the library in a process of its own, since a loaded library cannot be unloaded. */
async function find(backend: 'bkcl' | 'hccl'): Promise<unknown> {
  const program = `
    const { findBkcl, findHccl } = require('${ROOT}dist/vendors/${backend === 'bkcl' ? 'kunlun' : 'gaudi'}/library.js');
    const find = findBkcl ?? findHccl;
    find()
      .catch(({ code, message }) => ({ code, message }))
      .then((result) => console.log(JSON.stringify(result)));`;
  const { stdout, stderr } = await execute([process.execPath, '-e', program]);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

describe('bkcl', () => {
  test('does without optional functions that the header declares and the library lacks', async () => {
    const path = installSdk({ library: without(/bkcl_reduce|xpu_memcpy_async/) });
    expect(await find('bkcl')).toMatchObject({
      path,
      header: at('sdk/include/bkcl.h'),
      version: 'XPU runtime of unknown version',
    });
  });

  test('names a needed function that the library lacks', async () => {
    installSdk({ library: without(/bkcl_reduce|bkcl_all_gather/) });
    expect(await find('bkcl')).toEqual(
      unavailable('declare bkcl_all_gather, which the libraries lack', 'COLLECTIVES_BKCL_PATH'),
    );
  });

  test('refuses a function whose arguments come in another order', async () => {
    const swapped = STUB_SDK.replace(/(bkcl_recv.*)int, BKCLDataType/, '$1BKCLDataType, int');
    installSdk({ header: swapped, library: swapped });
    expect(await find('bkcl')).toEqual(unavailable('no bkcl_recv that we know how to call'));
  });

  test('shares the copy of the runtime that a framework has loaded', async () => {
    const path = installSdk({});
    const runtime = compile('sdk/so/libxpurt.so.2', '');
    vi.stubEnv('LD_LIBRARY_PATH', at('sdk/so'));
    vi.stubEnv('LD_PRELOAD', 'libxpurt.so.2');
    expect(await find('bkcl')).toMatchObject({ libraries: [runtime, path, expect.any(String)] });
  });

  test("takes the copy that has the library's soname, where a wheel has several", async () => {
    const path = installSdk({});
    const runtime = compile('sdk/so/libxpurt.so.2', '', '-Wl,-soname,libxpurt.so.2');
    for (const name of ['libxpurt.so', 'libxpurt.so.1']) copyFileSync(runtime, at('sdk/so', name));
    expect(await find('bkcl')).toMatchObject({ libraries: [runtime, path, expect.any(String)] });
  });

  test('names a library that it needs and the loader cannot find', async () => {
    const needs = compile('elsewhere/libneeded.so', '', '-Wl,-soname,libneeded.so');
    const path = installSdk({ needs });
    expect(await find('bkcl')).toEqual(unavailable(path, 'libneeded.so', 'LD_LIBRARY_PATH'));

    vi.stubEnv('LD_LIBRARY_PATH', at('elsewhere'));
    expect(await find('bkcl')).toMatchObject({ path });
  });
});

describe('hccl', () => {
  test('refuses a file that is no library', async () => {
    const path = write(at('sdk/so/libSynapse.so'), 'text');
    expect(await find('hccl')).toEqual(
      unavailable(`Could not load ${path}`, '/usr/lib/habanalabs', 'COLLECTIVES_HCCL_PATH'),
    );
  });

  test('names the function that a wrong or old library lacks', async () => {
    const path = compile('sdk/so/libSynapse.so', 'extern "C" int synInitialize() { return 0; }');
    expect(await find('hccl')).toEqual(unavailable(`${path} has no synDestroy`, '1.16 or later'));
  });

  test('takes the copy that the process has already loaded', async () => {
    const path = compile('framework/libSynapse.so', '');
    write(at('other/libSynapse.so'));
    vi.stubEnv('LD_LIBRARY_PATH', at('other'));
    // LD_PRELOAD cannot hold a path with spaces, so it names a link. The process still maps the
    // real path.
    symlinkSync(path, at('other/libframework.so'));
    vi.stubEnv('LD_PRELOAD', 'libframework.so');
    expect(await find('hccl')).toEqual(unavailable(`${path} has no synInitialize`));
  });
});
