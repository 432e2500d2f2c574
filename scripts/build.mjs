// `npm run build`: installs what is missing, and compiles what has changed.
// With --prebuild, which npm passes before it packs, the addon also goes into prebuilds/.
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { parseArgs } from 'node:util';
import { GLOO_SOURCES, provideGloo } from './gloo.mjs';
import { all, compileAddon, jobs, main, readJson, root, run, tool } from './tools.mjs';

const ADDON = 'build/Release/collectives.node';

const has = (...path) => existsSync(join(root, ...path));
const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

async function installDependencies() {
  const { dependencies, devDependencies } = readJson('package.json');
  const locked = readJson('package-lock.json').packages;
  const isCurrent = (folder) =>
    has(folder, 'package.json') &&
    readJson(folder, 'package.json').version === locked[folder]?.version;
  const names = Object.keys({ ...dependencies, ...devDependencies });
  if (names.every((name) => isCurrent(`node_modules/${name}`))) return;
  // The last two undo flags that we would inherit from the npm command that started us.
  const flags = ['--include=dev', '--no-save', '--ignore-scripts', '--no-dry-run', '--no-global'];
  await run('npm', ['install', ...flags]);
}

/** tsc neither removes the output of a deleted source nor restores deleted output. */
function discardStaleOutput(source, output) {
  const modules = (folder, suffix) =>
    (has(folder) ? readdirSync(join(root, folder), { recursive: true }) : [])
      .filter((file) => file.endsWith(suffix) && !file.endsWith('.d.ts'))
      .map((file) => file.slice(0, -suffix.length));
  const sources = modules('lib', source);
  const outputs = modules('dist', output);
  for (const name of outputs.filter((each) => !sources.includes(each))) {
    for (const suffix of [output, `.d${source}`])
      rmSync(join(root, 'dist', name + suffix), { force: true });
  }
  if (!sources.every((name) => outputs.includes(name))) {
    rmSync(join(root, 'out', 'tsconfig.tsbuildinfo'), { force: true });
  }
}

async function compileTypeScript() {
  discardStaleOutput('.ts', '.js');
  discardStaleOutput('.mts', '.mjs');
  await run(tool('tsc'), []);
  for (const command of Object.values(readJson('package.json').bin)) {
    if (has(command)) chmodSync(join(root, command), 0o755);
  }
}

async function updateAddon() {
  await provideGloo().catch((error) => {
    console.error(`${error.message}\nBuilding without the gloo backend.`);
  });
  const configuredAt = Math.min(changedAt('build/config.gypi'), changedAt('build/Makefile'));
  const inputs = ['binding.gyp', 'native/sources.txt', 'native/sources-gloo.txt', GLOO_SOURCES];
  const hadGloo = () => readFileSync(join(root, 'build/Makefile')).includes('gloo.target.mk');
  const isConfigured =
    inputs.every((input) => changedAt(input) <= configuredAt) && hadGloo() === has(GLOO_SOURCES);
  if (isConfigured) await compileAddon('make', ['-C', 'build', `-j${jobs}`]);
  else await compileAddon(tool('node-gyp'), ['configure', 'build', '--loglevel=error']);
}

/** By renaming, since another `npm pack` may be reading the last one. */
function updatePrebuild() {
  const folder = join(root, 'prebuilds', `${process.platform}-${process.arch}`);
  const copy = join(root, 'build', `prebuild-${process.pid}`);
  mkdirSync(folder, { recursive: true });
  copyFileSync(join(root, ADDON), copy);
  renameSync(copy, join(folder, basename(ADDON)));
}

await main(async () => {
  const { values } = parseArgs({ options: { prebuild: { type: 'boolean' } } });
  await installDependencies();
  if (!has(ADDON)) console.error('Compiling the addon...');
  await all([compileTypeScript(), updateAddon()]);
  if (values.prebuild) updatePrebuild();
});
