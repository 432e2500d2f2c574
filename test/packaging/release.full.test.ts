// The tarball that `npm run release` makes: what its binaries need, and the runtimes that it runs on.
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { outputOf, SLOW, useFolder } from '../support/commands.js';
import { condaClient, installPrefix } from '../support/programs.mjs';
import { expectTwoRanksSummed, filesIn, Project } from './project.js';

const BINARIES = {
  'prebuilds/linux-arm64/collectives.glibc.node': 'AArch64',
  'prebuilds/linux-x64/collectives.glibc.node': 'X86-64',
};

/** The newest symbol versions that a binary may ask for, as of Debian 10 and RHEL 8. */
const NEWEST = { GLIBC: '2.28', GCC: '7.0.0' };

const OBJECTS = `
import assert from 'node:assert/strict';
import { init } from 'node-collectives';
const { rank, broadcastObject, allgatherObject, sendObject, recvObject } = await init();
const value = new Map([[1n, { when: new Date(0), weights: Float32Array.of(0.5) }]]);
assert.deepEqual(await broadcastObject(value), value);
assert.deepEqual(await allgatherObject(value), [value, value]);
await sendObject(value, { to: 1 - rank });
assert.deepEqual((await recvObject()).value, value);
await assert.rejects(sendObject(() => 1, { to: 0 }), { code: 'ERR_INVALID_ARGUMENT' });
console.log('cloned');
`;

describe.runIf(process.arch === 'x64' && condaClient())('the release', { timeout: SLOW }, () => {
  const folder = useFolder();
  let tarball: string;
  let project: Project;

  beforeAll(async () => {
    const output = await outputOf(['npm', 'run', '--silent', 'release']);
    tarball = output.trim().split('\n').at(-1) ?? '';
    project = await Project.create(join(folder, 'home'));
    await project.install(project.receive(tarball, 'release.tgz'), ['--ignore-scripts']);
  }, SLOW);

  test('holds one binary for each architecture, and nothing else that was built', async () => {
    const files = await filesIn(tarball);
    expect(files.filter((file) => /^(prebuilds|build)\//.test(file))).toEqual(
      Object.keys(BINARIES),
    );
  });

  test.each(Object.entries(BINARIES))('%s needs only an old system', async (file, machine) => {
    const parts = ['--file-header', '--dynamic', '--version-info'];
    const elf = await outputOf(['readelf', '--wide', ...parts, join(project.installed, file)]);
    const all = (pattern: RegExp) => [...elf.matchAll(pattern)].map(([, found = '']) => found);
    expect(all(/Machine:.* (\S+)$/gm)).toEqual([machine]);
    expect(all(/\((R(?:UN)?PATH)\)/g)).toEqual([]);

    const libraries = all(/\(NEEDED\).*\[(.*)\]/g);
    expect(libraries).toContain('libc.so.6');
    expect(
      libraries.filter((name) => !/^(lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux)/.test(name)),
    ).toEqual([]);

    const versions = all(/Name: (\w+_[\d.]+)/g);
    const isOld = (version: string) =>
      Object.entries(NEWEST).some(
        ([family, newest]) =>
          version.startsWith(`${family}_`) &&
          version.localeCompare(`${family}_${newest}`, 'en', { numeric: true }) <= 0,
      );
    expect(versions).toContain('GLIBC_2.17');
    expect(versions.filter((version) => !isOld(version))).toEqual([]);
  });

  test('allreduces for an ordinary user', () => project.expectAllreduceWorks());

  test('builds the bridge of bkcl', () => project.expectBridgeBuilds());

  /** As whoever runs the tests, since these runtimes are in their home. */
  function withRuntime(name: string, packages: string[], command: string[]): Promise<string> {
    const bin = join(installPrefix(name, packages) ?? '', 'bin');
    const env = {
      PATH: [bin, process.env.PATH].join(delimiter),
      DO_NOT_TRACK: '1',
      DENO_NO_UPDATE_CHECK: '1',
    };
    return outputOf(command, { cwd: project.folder, env });
  }

  const run = ['node_modules/.bin/collectives', 'run', '-n', '2'];

  test.each([20, 22, 24, 26])('allreduces on Node %i', async (major) => {
    const onNode = (command: string[]) => withRuntime(`node${major}`, [`nodejs=${major}`], command);
    expect(await onNode(['node', '--version'])).toMatch(`v${major}.`);
    expectTwoRanksSummed(await onNode([...run, 'app.ts']));
  });

  test.each([
    ['bun', []],
    ['deno', ['run', '-A']],
  ])('allreduces and clones objects on %s', async (name, args) => {
    const start = (program: string) => withRuntime(name, [name], [...run, name, ...args, program]);
    expectTwoRanksSummed(await start('app.ts'));
    writeFileSync(join(project.folder, 'objects.mjs'), OBJECTS);
    expect((await start('objects.mjs')).match(/cloned/g)).toHaveLength(2);
  });
});
