// `npm run lint [-- CHECK... FILE...]`: the checks named, or all, on the files named, or all.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { GLOO_SOURCES } from './gloo.mjs';
import { layerViolations } from './layers.mjs';
import { all, Failure, jobs, main, nodeFolder, outputOf, root, run, tool } from './tools.mjs';

const lines = (text) => text.split('\n').filter(Boolean);
const hasGloo = existsSync(join(root, GLOO_SOURCES));

function projectFiles() {
  const args = ['ls-files', '--cached', '--others', '--exclude-standard'];
  const files = lines(outputOf('git', args));
  return files.filter((file) => existsSync(join(root, file)));
}

async function clangTidy(files) {
  const flags = [
    '-std=c++17',
    '-Inative',
    '-isystem',
    'node_modules/node-addon-api',
    '-isystem',
    join(nodeFolder() ?? '/usr', 'include', 'node'),
    '-DNAPI_VERSION=8',
    '-DNAPI_CPP_EXCEPTIONS',
    ...(hasGloo ? ['-DCOLLECTIVES_WITH_GLOO', '-isystem', 'third_party/gloo'] : []),
  ];
  const waiting = [...files];
  const failed = [];
  const work = async () => {
    for (let file; (file = waiting.shift());) {
      // Without carets, clang does not count aloud the warnings that it hid in system headers.
      const args = ['--quiet', file, '--', ...flags, '-fno-caret-diagnostics'];
      await run('clang-tidy', args).catch((error) => failed.push(error.message.split(' -- ')[0]));
    }
  };
  await all(Array.from({ length: jobs }, work));
  if (failed.length > 0) throw new Failure(failed.join('\n'));
}

async function checkLayers(files) {
  const messages = files.flatMap((file) =>
    layerViolations(file, readFileSync(join(root, file), 'utf8')),
  );
  for (const message of messages) console.error(message);
  if (messages.length > 0) throw new Failure('Some imports go against the order of the layers');
}

const addonSources = ['sources.txt', ...(hasGloo ? ['sources-gloo.txt'] : [])].flatMap((list) =>
  lines(readFileSync(join(root, 'native', list), 'utf8')),
);

const CHECKS = {
  prettier: {
    covers: (file) => /\.([cm]?[jt]s|json|md|ya?ml)$/.test(file),
    check: (files) => run(tool('prettier'), ['--check', '--log-level=warn', ...files]),
  },
  'clang-format': {
    covers: (file) => /\.(c|cc|h)$/.test(file),
    check: (files) => run('clang-format', ['--dry-run', '--Werror', ...files]),
  },
  eslint: {
    covers: (file) => /\.[cm]?[jt]s$/.test(file),
    check: (files) => run(tool('eslint'), ['--max-warnings=0', ...files]),
  },
  layers: { covers: (file) => /^(lib|native)\/.*\.(ts|cc|h)$/.test(file), check: checkLayers },
  // The build checks lib/. This is one project, so it is checked whole.
  tsc: {
    covers: (file) => /^(test|examples|bench)\/.*\.ts$/.test(file),
    check: () => run(tool('tsc'), ['--project', 'test']),
  },
  api: {
    covers: (file) => file.startsWith('api/'),
    check: () => run(process.execPath, ['scripts/api.mjs', '--check']),
  },
  'clang-tidy': { covers: (file) => addonSources.includes(file), check: clangTidy },
};

await main(async () => {
  const args = process.argv.slice(2);
  const names = args.filter((arg) => Object.hasOwn(CHECKS, arg));
  const paths = args.filter((arg) => !names.includes(arg)).map((path) => join(path, '.'));
  const isBelow = (path, file) => path === '.' || `${file}/`.startsWith(`${path}/`);
  const everything = projectFiles();
  const unknown = paths.find((path) => !everything.some((file) => isBelow(path, file)));
  if (unknown) {
    throw new Failure(`${unknown} is no file, folder or check (${Object.keys(CHECKS).join(', ')})`);
  }
  const chosen = everything.filter(
    (file) => paths.length === 0 || paths.some((path) => isBelow(path, file)),
  );

  const failed = [];
  for (const name of names.length > 0 ? names : Object.keys(CHECKS)) {
    const files = chosen.filter(CHECKS[name].covers);
    if (files.length === 0) continue;
    await CHECKS[name].check(files).catch((error) => {
      failed.push(error.message.startsWith('Could not run') ? error.message : `${name} failed`);
    });
  }
  if (failed.length > 0) throw new Failure(failed.join('\n'));
});
