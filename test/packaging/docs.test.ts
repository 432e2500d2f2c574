// The code in the README and the docs. A block that imports anything must stand alone. One that
// does not is a fragment, which may use the package's exports and the names in FRAGMENT_SCOPE.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as api from 'node-collectives';
import * as mock from 'node-collectives/mock';
import { beforeAll, expect, test } from 'vitest';
import { COLLECTIVES, execute, ROOT } from '../support/processes.js';

const FRAGMENT_SCOPE = {
  ...typesOf('node-collectives', api),
  ...typesOf('node-collectives/mock', mock),
  comm: "import('node-collectives').Communicator",
  rank: 'number',
  size: 'number',
  data: 'Float32Array',
};

// Inside the checkout, where the package can import itself by name.
const FOLDER = join(ROOT, 'out', 'docs');

const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((file) => `docs/${file}`)]
  .filter((path) => path.endsWith('.md'))
  .map((path) => ({ path, text: readFileSync(join(ROOT, path), 'utf8') }));

const blocks = pages.flatMap(({ path, text }) =>
  [...text.matchAll(/^ *```(?:ts|typescript|js|javascript)\n([^]*?)^ *```$/gm)].map((match) => {
    const [, code = ''] = match;
    const line = text.slice(0, match.index).split('\n').length;
    const file = join(FOLDER, `${path.replace('/', '-')}-${line}.mts`);
    return { path, line, code, file };
  }),
);

function typesOf(entry: string, exports: object): Record<string, string> {
  const names = Object.keys(exports).filter(
    (name) => !['default', '__esModule', 'module.exports'].includes(name),
  );
  return Object.fromEntries(names.map((name) => [name, `typeof import('${entry}').${name}`]));
}

function withScope(code: string): string {
  if (/^\s*import\b/m.test(code)) return code;
  const scope = Object.entries(FRAGMENT_SCOPE).map(
    ([name, type]) => `declare const ${name}: ${type};`,
  );
  // In a block of its own, so that it may declare those names again.
  return `${scope.join(' ')} {\n${code}}\n`;
}

beforeAll(() => {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  for (const { file, code } of blocks) writeFileSync(file, withScope(code));
});

test('every block of code type-checks', async () => {
  const compilerOptions = {
    module: 'nodenext',
    target: 'esnext',
    types: ['node'],
    strict: true,
    skipLibCheck: true,
    noEmit: true,
  };
  const files = blocks.map(({ file }) => file);
  writeFileSync(join(FOLDER, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
  const tsc = await execute([join(ROOT, 'node_modules/.bin/tsc'), '--project', FOLDER]);
  expect(tsc.stdout).toBe('');
  expect(tsc.status).toBe(0);
});

test("the README's programs run", async () => {
  const programs = blocks.filter(({ path }) => path === 'README.md');
  expect(programs).not.toEqual([]);
  for (const { file } of programs) {
    expect(await execute([...COLLECTIVES, 'run', '-n', '2', file]), file).toMatchObject({
      status: 0,
      stderr: '',
    });
  }
});

test('every link to a file leads to one', () => {
  const links = pages.flatMap(({ path, text }) =>
    [...text.replace(/```[^]*?```|`.*?`/g, '').matchAll(/\]\((?!\w+:)([^)#]+)/g)].map(
      ([, target = '']) => ({ path, target }),
    ),
  );
  expect(links).not.toEqual([]);
  expect(
    links.filter(({ path, target }) => !existsSync(join(ROOT, dirname(path), target))),
  ).toEqual([]);
});
