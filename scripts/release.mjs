// `npm run release`: makes the tarball for publishing, with portable binaries for x64 and Arm.
import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { installPrefix } from '../test/support/programs.mjs';
import { provideGloo } from './gloo.mjs';
import { compileAddon, Failure, main, outputOf, root, run, tool } from './tools.mjs';

const GLIBC = '2.28';

const TARGETS = [
  { arch: 'x64', platform: 'linux-64', triple: 'x86_64-conda-linux-gnu' },
  { arch: 'arm64', platform: 'linux-aarch64', triple: 'aarch64-conda-linux-gnu' },
];

const folder = join(root, 'out', 'release');
const stage = join(folder, 'package');

/** The path of each of the target's build tools: a recent GCC, set up to link to an old glibc. */
function toolchainFor({ arch, platform, triple }) {
  const packages = [`gxx_impl_${platform}=14`, `sysroot_${platform}=${GLIBC}`];
  const prefix = installPrefix(`release-${arch}`, packages);
  if (prefix === undefined) {
    throw new Failure('The compilers come from conda-forge: install micromamba, mamba or conda.');
  }
  return (name) => join(prefix, 'bin', `${triple}-${name}`);
}

function prebuild(arch, toolchain) {
  // GCC's own rules replace conda's, which write the compiler's folder into the binary's RPATH.
  writeFileSync(join(folder, 'specs'), outputOf(toolchain('g++'), ['-dumpspecs']));
  const args = [
    ...['--cwd', stage, '--name', 'collectives', '--arch', arch, '--tag-libc'],
    ...['--target', process.versions.node, '--strip', '--strip-bin', toolchain('strip')],
  ];
  return compileAddon(tool('prebuildify'), args, {
    AR: toolchain('ar'),
    CXX: toolchain('g++'),
    CXXFLAGS: '',
    // A private copy of libstdc++ asks nothing of the system's, and clashes with nothing in it.
    LDFLAGS: '-static-libstdc++ -Wl,--gc-sections -specs=../../specs',
    npm_config_loglevel: 'error',
  });
}

/** Leaves out folders, which npm's registry refuses, and whose files they were. */
function archive(tarball) {
  const files = readdirSync(stage, { recursive: true })
    .filter((file) => statSync(join(stage, file)).isFile())
    .map((file) => join('package', file))
    .sort();
  const owner = ['--owner=0', '--group=0', '--numeric-owner'];
  return run('tar', ['--create', '--gzip', '--file', tarball, ...owner, ...files], { cwd: folder });
}

await main(async () => {
  await provideGloo();
  const toolchains = TARGETS.map(toolchainFor);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });

  // Building what npm packed shows that users can build it too.
  const packed = outputOf('npm', ['pack', '--silent', '--pack-destination', folder]);
  const tarball = join(folder, packed.trim());
  await run('tar', ['--extract', '--file', tarball, '--exclude=prebuilds'], { cwd: folder });
  rmSync(tarball);

  for (const [index, { arch }] of TARGETS.entries()) await prebuild(arch, toolchains[index]);
  rmSync(join(stage, 'build'), { recursive: true });
  await archive(tarball);
  console.log(tarball);
});
