// `npm run build`: installs what is missing, and compiles what has changed.
import { chmodSync, existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { all, Failure, gypEnvironment, main, readJson, root, run, tool } from './tools.mjs';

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
function discardStaleOutput() {
  const modules = (folder, suffix) =>
    (has(folder) ? readdirSync(join(root, folder), { recursive: true }) : [])
      .filter((file) => file.endsWith(suffix) && !file.endsWith('.d.ts'))
      .map((file) => file.slice(0, -suffix.length));
  const sources = modules('lib', '.ts');
  const outputs = modules('dist', '.js');
  for (const name of outputs.filter((output) => !sources.includes(output))) {
    for (const suffix of ['.js', '.d.ts'])
      rmSync(join(root, 'dist', name + suffix), { force: true });
  }
  if (!sources.every((name) => outputs.includes(name))) {
    rmSync(join(root, 'out', 'tsconfig.tsbuildinfo'), { force: true });
  }
}

async function compileTypeScript() {
  discardStaleOutput();
  await run(tool('tsc'), []);
  for (const command of Object.values(readJson('package.json').bin)) {
    if (has(command)) chmodSync(join(root, command), 0o755);
  }
}

async function compileAddon() {
  const inputs = ['binding.gyp', 'native/sources.txt'];
  const isConfigured = inputs.every((input) => changedAt(input) <= changedAt('build/Makefile'));
  const steps = isConfigured ? ['build'] : ['configure', 'build'];
  await run(tool('node-gyp'), [...steps, '--loglevel=error'], {
    env: { MAKEFLAGS: '--silent', ...gypEnvironment() },
  }).catch(() => {
    throw new Failure(
      'The addon did not build. It needs Linux, Python 3, make and g++ 8 or later.',
    );
  });
}

await main(async () => {
  await installDependencies();
  if (!has('build/Release/collectives.node')) console.error('Compiling the addon...');
  await all([compileTypeScript(), compileAddon()]);
});
