// Runs when a user installs the package: compiles the addon, unless a prebuilt one loads.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { compileAddon, main, root } from './tools.mjs';

function addonLoads() {
  // In another process, since a binary made for another system may crash the one that loads it.
  const load = "require('./dist/addon/loader.js').loadAddon()";
  return spawnSync(process.execPath, ['-e', load], { cwd: root }).status === 0;
}

await main(async () => {
  // A checkout is built by its `prepare` script.
  if (existsSync(join(root, 'tsconfig.json'))) return;
  // Elsewhere the types are still of use, and loading the addon says what is wrong.
  if (process.platform !== 'linux') return;
  if (process.env.npm_config_build_from_source !== 'true' && addonLoads()) return;
  await compileAddon('node-gyp', ['rebuild', '--loglevel=error']);
});
