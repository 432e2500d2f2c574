import { mkdirSync, symlinkSync } from 'node:fs';
import { relative } from 'node:path';
import { beforeEach, describe, expect, test, vi } from 'vitest';

import { findHccl } from '../../dist/vendors/gaudi/library.js';
import { findSdk } from '../../dist/vendors/kunlun/sdk.js';
import { foldersIn } from '../../dist/vendors/libraries.js';
import { scratchHost, unavailable, write } from './folders.js';

let at: ReturnType<typeof scratchHost>;
beforeEach(() => {
  at = scratchHost();
});

const install = (folder: string, files: string[]) => files.map((file) => write(at(folder, file)));
const point = (variable: string, ...folders: string[]) =>
  vi.stubEnv(variable, folders.map((folder) => at(folder)).join(':'));

/** Lists the files that were found, in the order in which a layout below lists them. */
function found(): string[] {
  const { header, runtimeHeader, libraries } = findSdk();
  return [header, runtimeHeader, ...libraries];
}
const failure = (...pieces: string[]) => expect.objectContaining(unavailable(...pieces));

// Each layout lists the two headers, and then the libraries in the order of loading.
const MERGED = [
  'include/xpu/bkcl.h',
  'include/xpu/runtime.h',
  'lib64/libxpurt.so',
  'lib64/libbkcl.so',
];
const PACKAGES = [
  'xccl/include/bkcl.h',
  'xre/include/xpu/runtime.h',
  'xre/so/libxpurt.so.1',
  'xccl/so/libbkcl.so',
];
const PADDLE = [
  'include/xpu/bkcl.h',
  'include/xpu/runtime.h',
  'libs/libxpurt.so',
  'libs/libbkcl.so',
];
const TORCH = [
  'xccl/include/bkcl.h',
  'xre/include/xpu/runtime.h',
  'xre/so/libxpurt.so.2',
  'libbkcl.so',
];
const P800 = [
  'xccl/include/bkcl.h',
  'xpu/include/xpu/runtime.h',
  'xpu/so/libxpucuda.so',
  'xcudart/lib/libcudart.so.12',
  'xpu/so/libxpurt.so.2',
  'xpu/so/libxpuml.so.1',
  'xccl/so/libbkcl.so',
];

describe('a list of folders', () => {
  test('is read as people type it', () => {
    const library = write(at('lib/libSynapse.so.1'));
    vi.stubEnv('COLLECTIVES_HCCL_PATH', `:/opt/a/ : ~/b::${relative('.', at('c'))}:${library}\r`);
    expect(foldersIn('COLLECTIVES_HCCL_PATH')).toEqual([
      '/opt/a',
      at('home/b'),
      at('c'),
      at('lib'),
    ]);
  });
});

describe('the Kunlun SDK', () => {
  test.for([
    ['merged, by its top', MERGED, 'COLLECTIVES_BKCL_PATH', ['sdk']],
    ['merged, by its libraries', MERGED, 'COLLECTIVES_BKCL_PATH', ['sdk/lib64']],
    ['merged, by its library file', MERGED, 'COLLECTIVES_BKCL_PATH', ['sdk/lib64/libbkcl.so']],
    ['merged, in KUNLUN_HOME', MERGED, 'KUNLUN_HOME', ['sdk']],
    ['as two packages, by both', PACKAGES, 'COLLECTIVES_BKCL_PATH', ['sdk/xre', 'sdk/xccl']],
    ['as two packages, by one', PACKAGES, 'COLLECTIVES_BKCL_PATH', ['sdk/xccl']],
    ['as two packages, in KUNLUN_HOME', PACKAGES, 'KUNLUN_HOME', ['sdk']],
    ['of a P800, on LD_LIBRARY_PATH', P800, 'LD_LIBRARY_PATH', ['sdk/xccl/so']],
    ["in Paddle's wheel, by its folder", PADDLE, 'COLLECTIVES_BKCL_PATH', ['sdk']],
  ] as const)('is found %s', ([, layout, variable, folders]) => {
    const files = install('sdk', [...layout]);
    point(variable, ...folders);
    expect(found()).toEqual(files);
  });

  test.for([
    ['VIRTUAL_ENV', 'env', 'env/lib/python3.10/site-packages/paddle', PADDLE],
    ['CONDA_PREFIX', 'env', 'env/lib/python3.8/site-packages/torch_xmlir', TORCH],
    ['CONDA_PREFIX', 'env', 'env/lib/python3.10/site-packages/torch_xmlir', PACKAGES],
    ['PYTHONPATH', 'packages', 'packages/paddle', PADDLE],
    ['PATH', 'env/bin', 'env/lib/python3/dist-packages/paddle', PADDLE],
    ['HOME', 'home', 'home/.local/lib/python3.12/site-packages/paddle', PADDLE],
  ] as const)('is found through %s=%s in %s', ([variable, value, wheel, layout]) => {
    write(at('env/bin/python3'));
    const files = install(wheel, [...layout]);
    point(variable, value);
    expect(found()).toEqual(files);
  });

  test("takes the vendor PyTorch's runtime from the Conda environment", () => {
    const wheel = 'env/lib/python3.10/site-packages/torch_xmlir';
    const [header, runtimeHeader, bkcl] = install(
      wheel,
      TORCH.filter((file) => !file.includes('xpurt')),
    );
    const runtime = write(at('env/xcudart/lib/libxpurt.so.2'));
    point('CONDA_PREFIX', 'env');
    expect(found()).toEqual([header, runtimeHeader, runtime, bkcl]);
  });

  test("prefers the user's variable to LD_LIBRARY_PATH, and that to the usual places", () => {
    const [chosen, linked] = ['chosen', 'linked', 'usual'].map((folder) => install(folder, MERGED));
    point('KUNLUN_HOME', 'usual');
    point('LD_LIBRARY_PATH', 'linked/lib64');
    expect(found()).toEqual(linked);
    point('COLLECTIVES_BKCL_PATH', 'absent', 'chosen');
    expect(found()).toEqual(chosen);
  });

  test('passes over a library with no header, and never lends it the header of another', () => {
    install('old', PADDLE.slice(2));
    const complete = install('sdk', MERGED);
    point('LD_LIBRARY_PATH', 'old/libs', 'sdk/lib64');
    expect(found()).toEqual(complete);

    point('COLLECTIVES_BKCL_PATH', 'old');
    expect(found).toThrow(
      failure('bkcl.h', at('old/libs/libbkcl.so'), at('old/include'), 'COLLECTIVES_BKCL_PATH'),
    );
  });

  test('takes headers that the user names for a library without any', () => {
    const files = [...install('headers', PADDLE.slice(0, 2)), ...install('old', PADDLE.slice(2))];
    point('COLLECTIVES_BKCL_PATH', 'old', 'headers');
    expect(found()).toEqual(files);
  });

  test("follows a link to its library's own header and runtime, and skips a dangling one", () => {
    const files = install('sdk', PACKAGES);
    write(at('local/include/bkcl.h'));
    for (const [folder, target] of [
      ['broken', 'gone'],
      ['local/lib', 'sdk/xccl/so/libbkcl.so'],
    ] as const) {
      mkdirSync(at(folder));
      symlinkSync(at(target), at(folder, 'libbkcl.so'));
    }
    point('LD_LIBRARY_PATH', 'broken', 'local/lib');
    expect(found()).toEqual([...files.slice(0, 3), at('local/lib/libbkcl.so')]);
  });

  test("leaves NVIDIA's libcudart alone", () => {
    const files = install('sdk', MERGED);
    write(at('sdk/lib64/libcudart.so'));
    point('KUNLUN_HOME', 'sdk');
    expect(found()).toEqual(files);
  });

  test.for([
    ['xccl/so/libbkcl.so', ['libbkcl.so', 'Tried', '/usr/local/xccl', 'paddle', 'XCCL']],
    ['xccl/include/bkcl.h', ['bkcl.h', 'Tried', 'xccl/include', 'XCCL']],
    ['xre/so/libxpurt.so.1', ['libxpurt.so', 'Tried', '/usr/local/xpu', 'XRE']],
    ['xre/include/xpu/runtime.h', ['xpu/runtime.h', 'Tried', 'xre/include', 'XRE']],
  ] as const)(
    'without %s says what is missing, where it looked and the fix',
    ([missing, words]) => {
      install(
        'sdk',
        PACKAGES.filter((file) => file !== missing),
      );
      point('COLLECTIVES_BKCL_PATH', 'sdk');
      const [what, ...rest] = words;
      expect(found).toThrow(failure(`Could not find ${what}`, ...rest, 'COLLECTIVES_BKCL_PATH'));
    },
  );
});

describe('Synapse', () => {
  test('when missing, is reported with every folder tried, in order', async () => {
    point('COLLECTIVES_HCCL_PATH', 'chosen');
    point('LD_LIBRARY_PATH', 'linked');
    const tried = `Tried ${at('chosen')}, ${at('linked')}, /usr/lib/habanalabs.`;
    await expect(findHccl()).rejects.toMatchObject(
      unavailable('libSynapse.so', tried, 'COLLECTIVES_HCCL_PATH'),
    );
  });

  test("is not mistaken for Huawei's library", async () => {
    const namesake = write(at('ascend/libhccl.so'));
    point('COLLECTIVES_HCCL_PATH', 'ascend');
    await expect(findHccl()).rejects.toMatchObject(unavailable(namesake, 'Huawei'));
  });
});
