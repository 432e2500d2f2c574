// `node test/native/addon/run.mjs address|thread FOLDER [ARGUMENT...]`: runs vitest on the addon that
// the Makefile has built in FOLDER, and fails if the sanitizer reports anything.
import { mkdirSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { Failure, main, run, tool } from '../../../scripts/tools.mjs';
import { sanitizedEnvironment } from './environment.mjs';
import { readReports } from './reports.mjs';

await main(async () => {
  const [sanitizer, folder, ...args] = process.argv.slice(2);
  // Many tests kill their ranks or expect them to die, so an exit status would hide a report.
  const reports = resolve(folder, 'reports');
  rmSync(reports, { recursive: true, force: true });
  mkdirSync(reports);

  const env = { ...process.env, ...sanitizedEnvironment(sanitizer, resolve(folder), reports) };
  const config = ['--config', 'test/native/addon/vitest.config.mts'];
  await run(tool('vitest'), ['run', ...config, ...args], { env }).finally(() => {
    const text = readReports(reports, resolve(folder, 'build/Release/collectives.node'));
    if (text !== '') throw new Failure(text);
  });
});
