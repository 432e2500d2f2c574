// TypeScript ranks on other releases of Node, and under Yarn's Plug'n'Play.
import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { folderWith, programWithWorker } from '../launch/support.js';
import { outputOf, SLOW, useFolder } from '../support/commands.js';
import { COLLECTIVES, execute } from '../support/processes.js';
import { condaClient, installPrefix } from '../support/programs.mjs';
import { APP, expectTwoRanksSummed, pack } from './project.js';

const MANIFEST = { 'package.json': '{ "name": "app", "type": "commonjs" }' };
const ES_MODULE = programWithWorker('await 0;', "new URL('./loader.ts', import.meta.url)");

function nodeOf(release: string): string {
  if (release === 'this') return process.execPath;
  return join(installPrefix(`node${release}`, [`nodejs=${release}`]) ?? '', 'bin/node');
}

function runOn(release: string, program: string, files: Record<string, string>) {
  const cwd = folderWith({ ...MANIFEST, ...files });
  return execute([nodeOf(release), COLLECTIVES[1]!, 'run', program], { cwd });
}

describe.runIf(condaClient())('releases of Node', { timeout: SLOW }, () => {
  describe.each(['20.6', '22', '24', '26'])('%s', (release) => {
    test.each([
      ['CommonJS', programWithWorker('', "__dirname + '/loader.ts'")],
      ['an ES module', ES_MODULE],
      [
        'an ES module that also requires',
        {
          'app.ts': `import { createRequire } from 'node:module'; await 0;
            console.log(createRequire(import.meta.url)('./old.ts'));`,
          'old.ts': 'module.exports = 21 as number;',
        },
      ],
    ])('runs %s with no warning', async (_kind, files) => {
      const result = await runOn(release, 'app.ts', files);
      expect(result).toMatchObject({ status: 0, stdout: '[0] 21\n', stderr: '' });
    });
  });

  test('20.5 runs JavaScript, and says what TypeScript needs', async () => {
    const files = { 'app.js': 'console.log(21)', 'app.ts': '' };
    expect((await runOn('20.5', 'app.js', files)).stdout).toBe('[0] 21\n');
    const { status, stderr } = await runOn('20.5', 'app.ts', files);
    expect(stderr).toMatch(/^collectives: .*needs Node 20.6 or later, and this is v20.5.*\n$/);
    expect(status).toBe(2);
  });
});

describe("Yarn's Plug'n'Play", { timeout: SLOW }, () => {
  const folder = useFolder();
  const cwd = join(folder, 'app');

  function yarn(args: string[], release = 'this', settings = {}): Promise<string> {
    const env = {
      PATH: [dirname(nodeOf(release)), process.env.PATH].join(delimiter),
      YARN_GLOBAL_FOLDER: join(folder, 'global'),
      YARN_ENABLE_TELEMETRY: '0',
      YARN_ENABLE_IMMUTABLE_INSTALLS: '0',
      ...settings,
    };
    return outputOf([join(folder, 'node_modules/.bin/yarn'), ...args], { cwd, env });
  }

  beforeAll(async () => {
    await outputOf(['npm', 'install', '--prefix', folder, '--no-audit', '@yarnpkg/cli-dist@4']);
    mkdirSync(cwd);
    const files = {
      ...MANIFEST,
      ...ES_MODULE,
      'sum.ts': APP,
      'old.ts': 'console.log((require.main === module) as boolean);',
      'yarn.lock': '',
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
    const registry = (await outputOf(['npm', 'config', 'get', 'registry'])).trim();
    await yarn(['add', `node-collectives@file:${(await pack(folder)).tarball}`], 'this', {
      YARN_NPM_REGISTRY_SERVER: registry,
      YARN_UNSAFE_HTTP_WHITELIST: new URL(registry).hostname,
      YARN_ENABLE_SCRIPTS: '0',
    });
  }, SLOW);

  test.each(condaClient() ? ['this', '22', '26'] : ['this'])(
    'has top-level await, workers and CommonJS on Node %s',
    async (release) => {
      expectTwoRanksSummed(await yarn(['collectives', 'run', '-n', '2', 'sum.ts'], release));
      expect(await yarn(['collectives', 'run', 'app.ts'], release)).toBe('[0] 21\n');
      expect(await yarn(['collectives', 'run', 'old.ts'], release)).toBe('[0] true\n');
    },
  );
});
