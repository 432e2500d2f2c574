// `npm run api`: rewrites the reports in api/ from the built declarations, so that a change to the
// public surface shows in review. With --check, it fails if they are out of date.
import { mkdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parseArgs } from 'node:util';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { Failure, main, readJson, root } from './tools.mjs';

function configFor(name, entry) {
  const declarations = join(root, entry.replace(/\.js$/, '.d.ts'));
  const compilerOptions = { module: 'node16', target: 'es2022', lib: ['esnext'], types: ['node'] };
  return ExtractorConfig.prepare({
    packageJsonFullPath: join(root, 'package.json'),
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: declarations,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: [declarations] } },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: join(root, 'api'),
        reportTempFolder: join(root, 'out', 'api'),
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: {
          'ae-undocumented': { logLevel: 'error' },
          // The mock's signatures also use the types that the main entry exports.
          'ae-forgotten-export': {
            logLevel: name === 'index' ? 'error' : 'none',
            addToApiReportFile: false,
          },
        },
      },
    },
  });
}

await main(() => {
  const { values } = parseArgs({ options: { check: { type: 'boolean' } } });
  mkdirSync(join(root, 'api'), { recursive: true });
  const results = Object.entries(readJson('package.json').exports)
    .filter(([, entry]) => entry.endsWith('.js'))
    .map(([path, entry]) =>
      Extractor.invoke(configFor(path === '.' ? 'index' : basename(path), entry), {
        localBuild: !values.check,
        messageCallback: (message) => {
          message.handled = message.category === 'console';
        },
      }),
    );
  if (values.check && results.some(({ apiReportChanged }) => apiReportChanged)) {
    throw new Failure('The public surface has changed. If you meant it, run "npm run api".');
  }
  if (results.some(({ errorCount }) => errorCount > 0)) throw new Failure('See the errors above.');
});
