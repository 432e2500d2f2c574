// The other ways to install. These use the npm registry, as a user would.
import { cpSync, existsSync, mkdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { outputOf, SLOW, useFolder } from '../support/commands.js';
import { ROOT } from '../support/processes.js';
import { installPrefix } from '../support/programs.mjs';
import { pack, Project } from './project.js';

const folder = useFolder();
let tarball: string;

beforeAll(async () => {
  ({ tarball } = await pack(folder));
}, SLOW);

/** A repository of the files as they are now, committed or not. */
async function snapshot(repository: string): Promise<void> {
  const listing = await outputOf([
    'git',
    'ls-files',
    '-z',
    '--cached',
    '--others',
    '--exclude-standard',
  ]);
  for (const file of listing.split('\0').filter((it) => it && existsSync(join(ROOT, it)))) {
    mkdirSync(dirname(join(repository, file)), { recursive: true });
    cpSync(join(ROOT, file), join(repository, file));
  }
  const git = ['git', '-C', repository, '-c', 'user.name=test', '-c', 'user.email=test@localhost'];
  await outputOf([...git, 'init']);
  await outputOf([...git, 'add', '.']);
  await outputOf([...git, 'commit', '--no-gpg-sign', '-m', 'Snapshot']);
}

describe('installing', { timeout: SLOW }, () => {
  test('the tarball, with scripts on, uses the prebuilt binary', async () => {
    const project = await Project.create(join(folder, 'scripts'));
    await project.install(tarball, ['--no-ignore-scripts']);
    expect(existsSync(join(project.installed, 'build'))).toBe(false);
    await project.expectAllreduceWorks();
    await project.expectBridgeBuilds();
  });

  test('from a git URL', async () => {
    const project = await Project.create(join(folder, 'git'));
    await snapshot(join(folder, 'repository'));
    await project.install(
      `git+file://${project.receive(join(folder, 'repository'), 'repository')}`,
    );
    await project.expectAllreduceWorks();
    await project.expectBridgeBuilds();
  });

  test('with no prebuilt binary builds from source, which GCC 8 can do', async ({ skip }) => {
    const gcc8 = installPrefix('gcc8') ?? skip('no conda client');
    const project = await Project.create(join(folder, 'source'));
    await project.install(tarball, ['--ignore-scripts']);
    rmSync(join(project.installed, 'prebuilds'), { recursive: true });

    // As whoever runs the tests, since the compiler is in their home.
    const env = { CXX: join(gcc8, 'bin/x86_64-conda-linux-gnu-g++'), CXXFLAGS: '-Werror' };
    await outputOf(['npm', 'run', 'install'], { cwd: project.installed, env });
    const addon = join(project.installed, 'build/Release/collectives.node');
    expect(await outputOf(['readelf', '--string-dump=.comment', addon])).toMatch(/GCC: .* 8\.5/);
    await project.expectAllreduceWorks();
  });
});
