// What `npm pack` makes, installed with scripts off.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { outputOf, SLOW, useFolder } from '../support/commands.js';
import { ROOT } from '../support/processes.js';
import { brokenLinks, relativeLinks } from './links.js';
import { pack, Project } from './project.js';

const folder = useFolder();
let tarball: string;
let files: string[];
let project: Project;

beforeAll(async () => {
  ({ tarball, files } = await pack(folder));
  project = await Project.create(join(folder, 'home'));
  await project.seedDependencies();
  await project.install(tarball, ['--ignore-scripts', '--offline']);
}, SLOW);

function runModule(source: string): Promise<string> {
  writeFileSync(join(project.folder, 'check.mjs'), source);
  return project.run(['node', 'check.mjs']);
}

test('an ordinary user can allreduce', () => project.expectAllreduceWorks());

test('bkcl builds its bridge for that user', () => project.expectBridgeBuilds(), SLOW);

test('it holds what a source build and the bridge need, and no tests or stand-ins', () => {
  const hasGloo = existsSync(join(ROOT, 'third_party/gloo'));
  const lists = ['native/sources.txt', 'native/sources-gloo.txt'];
  if (hasGloo) lists.push('third_party/gloo/sources.txt');
  const sources = lists.flatMap(
    (list) => readFileSync(join(ROOT, list), 'utf8').match(/.+/g) ?? [],
  );
  const bridge = ['native/backends/ccl/bkcl/bridge.cc', 'native/backends/ccl/bkcl/bridge.h'];
  const needed = [
    ...sources,
    ...bridge,
    ...lists,
    ...(hasGloo ? ['third_party/gloo/LICENSE', 'third_party/gloo/gloo/config.h'] : []),
    'binding.gyp',
    'README.md',
    'LICENSE',
  ];
  expect(needed.filter((file) => !files.includes(file))).toEqual([]);

  const allowed = [
    /^(package\.json|README\.md|LICENSE|binding\.gyp|CMakeLists\.txt|fleetrun\.py)$/,
    /^dist\/.*\.(js|mjs|cjs|d\.[cm]?ts)$/,
    /^docs\/.*\.(md|svg)$/,
    /^examples\/[\w.-]+\.(ts|mjs)$/,
    /^native\/(.*\.(cc|h)|sources(-gloo)?\.txt|exports\.map)$/,
    /^prebuilds\/linux-\w+\/collectives\.node$/,
    /^scripts\/(install|tools)\.mjs$/,
    /^third_party\/gloo\/(gloo\/.*\.(cc|h)|LICENSE|sources\.txt|stamp)$/,
  ];
  expect(files.filter((file) => !allowed.some((pattern) => pattern.test(file)))).toEqual([]);
});

test('every relative link in its README and docs leads to a file and heading that it holds', () => {
  const pages = files.filter((file) => file.endsWith('.md'));
  const links = pages.flatMap((page) => relativeLinks(project.installed, page));
  expect(links).toContainEqual({ page: 'docs/api.md', target: '../examples/threads.mjs' });
  expect(brokenLinks(project.installed, files, links)).toEqual([]);
});

test('its examples run once they are copied out, as docs/install.md says', async () => {
  await project.run(['cp', '-r', 'node_modules/node-collectives/examples', '.']);
  const run = ['npx', '--no', 'collectives', 'run', '-n', '2', 'examples/allreduce.ts'];
  expect(await project.run(run)).toContain('summed over 2 ranks on cpu is [3, 30, 300]');
  expect(await project.run(['node', 'examples/threads.mjs'])).toContain('pi 3.1415926536');
});

test('import and require give the same objects, and one default communicator', async () => {
  const output = await runModule(`
    import assert from 'node:assert/strict';
    import { createRequire } from 'node:module';
    const require = createRequire(import.meta.url);
    for (const entry of ['node-collectives', 'node-collectives/mock']) {
      const imported = await import(entry);
      for (const [name, value] of Object.entries(require(entry))) {
        assert.equal(imported[name], value, name);
        console.log(name);
      }
    }
    const { init } = await import('node-collectives');
    assert.equal(await init(), await require('node-collectives').init());
  `);
  expect(output.split('\n')).toEqual(
    expect.arrayContaining(['allreduce', 'CollectiveError', 'createMockWorld']),
  );
});

test('nothing but the public entries can be imported', async () => {
  const output = await runModule(`
    await import('node-collectives/dist/addon/loader.js').catch((error) => console.log(error.code));
  `);
  expect(output).toBe('ERR_PACKAGE_PATH_NOT_EXPORTED\n');
});

test('publint finds nothing', async () => {
  expect(await outputOf(['npx', '--no', '--', 'publint', 'run', '--strict', tarball])).toContain(
    'All good',
  );
});

test('the declarations are right under node16 and bundler resolution', async () => {
  const command = [
    'npx',
    '--no',
    '--',
    'attw',
    '--no-definitely-typed',
    '--profile',
    'node16',
    tarball,
  ];
  expect(await outputOf(command)).toContain('node-collectives/mock');
});
