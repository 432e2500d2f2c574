// What a user is told when the addon cannot load.
import { cpSync, mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { outputOf, useFolder } from '../support/commands.js';
import { execute, ROOT, type Environment } from '../support/processes.js';

const ADDON = join(ROOT, 'build/Release/collectives.node');
const PREBUILDS = `prebuilds/linux-${process.arch}`;
const JOIN = `
  require('node-collectives').init().then(
    () => console.log(JSON.stringify({ code: 'joined' })),
    ({ name, code, message }) => console.log(JSON.stringify({ name, code, message })),
  );
`;

const folder = useFolder();

/** An application with the package installed, but no binary. */
function application(): { app: string; installed: string } {
  const app = mkdtempSync(join(folder, 'app-'));
  const installed = join(app, 'node_modules/node-collectives');
  for (const part of ['dist', 'package.json']) {
    cpSync(join(ROOT, part), join(installed, part), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(installed, 'node_modules'));
  writeFileSync(join(app, 'main.js'), JOIN);
  return { app, installed };
}

function put(path: string, from: string): void {
  mkdirSync(dirname(path), { recursive: true });
  cpSync(from, path);
}

async function outcomeOf(program: string, env?: Environment): Promise<Record<string, string>> {
  return JSON.parse(await outputOf([process.execPath, program], { env }));
}

async function complaintOf(program: string, env?: Environment): Promise<string | undefined> {
  const outcome = await outcomeOf(program, env);
  expect(outcome).toMatchObject({ name: 'CollectiveError', code: 'ERR_UNAVAILABLE' });
  return outcome.message;
}

test('with no binary: the folders that were searched, and how to build one', async () => {
  const { app, installed } = application();
  const message = await complaintOf(join(app, 'main.js'));
  expect(message).toContain(join(installed, 'build/Release'));
  expect(message).toContain(join(installed, PREBUILDS));
  expect(message).toContain(`"npm run install" in ${installed}`);
});

test('with a binary that does not load: its path, and the reason', async () => {
  const { app, installed } = application();
  const binary = join(installed, PREBUILDS, 'collectives.node');
  put(binary, join(ROOT, 'LICENSE'));
  const message = await complaintOf(join(app, 'main.js'));
  expect(message).toContain(`${binary}: invalid ELF header`);
  expect(message).toContain('npm run install');
});

test('on musl: that the prebuilt binary needs glibc', async () => {
  const { app, installed } = application();
  put(join(installed, PREBUILDS, 'collectives.glibc.node'), ADDON);
  expect(await outcomeOf(join(app, 'main.js'))).toEqual({ code: 'joined' });
  expect(await complaintOf(join(app, 'main.js'), { LIBC: 'musl' })).toMatch(
    /uses musl.*npm run install/,
  );
});

test('on another system: that it needs Linux', async () => {
  const { app, installed } = application();
  put(join(installed, PREBUILDS, 'collectives.node'), ADDON);
  const pose = "Object.defineProperty(process, 'platform', { value: 'darwin' });";
  writeFileSync(join(app, 'main.js'), pose + JOIN);
  const message = await complaintOf(join(app, 'main.js'), { npm_config_platform: 'darwin' });
  expect(message).toMatch(/on darwin-[^]*Linux only/);
});

test.each([
  ['bundle.cjs', []],
  [
    'bundle.mjs',
    [
      '--format=esm',
      "--banner:js=import { createRequire } from 'module'; const require = createRequire(import.meta.url);",
    ],
  ],
])('in %s: to mark the package as external, which works', async (name, flags) => {
  const { app, installed } = application();
  put(join(installed, PREBUILDS, 'collectives.node'), ADDON);
  // The application's own addon, where the loader of a bundle would look for ours.
  put(join(app, 'build/Release/other.node'), ADDON);
  const bundle = join(app, 'out', name);
  const esbuild = [
    join(ROOT, 'node_modules/.bin/esbuild'),
    join(app, 'main.js'),
    '--bundle',
    '--platform=node',
    `--outfile=${bundle}`,
    ...flags,
  ];

  await outputOf(esbuild);
  expect(await complaintOf(bundle)).toMatch(/bundler.*--external:node-collectives/);
  await outputOf([...esbuild, '--external:node-collectives']);
  expect(await outcomeOf(bundle)).toEqual({ code: 'joined' });
});

test('a plain ES module bundle can be imported, and gains no global', async () => {
  const { app } = application();
  const source = `
    import { init } from 'node-collectives';
    import { createMockWorld } from 'node-collectives/mock';
    const messages = await Promise.all([init(), createMockWorld(1)].map((it) => it.catch(String)));
    console.log(JSON.stringify({ messages, lent: 'require' in globalThis }));`;
  writeFileSync(join(app, 'main.mjs'), source);
  const outfile = join(app, 'out/bundle.mjs');
  const entryPoints = [join(app, 'main.mjs')];
  await build({ entryPoints, outfile, bundle: true, platform: 'node', format: 'esm' });
  const fix = expect.stringMatching(/^CollectiveError[^]*--external:node-collectives/);
  expect(await outcomeOf(outfile)).toEqual({ messages: [fix, fix], lent: false });

  // Node before 20.16 lacks this function, so there the import itself gives the fix.
  const old = ['--import', 'data:text/javascript,delete process.getBuiltinModule', outfile];
  const { stderr } = await execute([process.execPath, ...old]);
  expect(stderr).toMatch(/^Error: .*--external:node-collectives/m);
});
