#!/usr/bin/env node
// This folder is the `collectives` command, with a subfolder for each of its commands. It runs on
// the main thread of a process of its own, and nothing else in the package imports it.
//
// The exit status is 2 for a usage error and 1 for another error of ours. `run` and `container`
// pass on the status of the program that they ran.
import './no-debugger.js';
import { Command, CommanderError } from 'commander';
import { CollectiveError } from '../common/errors.js';
import { packageVersion } from '../common/system.js';

/**
 * Each module's `register(program)` adds its command with `program.command(...)`. Its action sets
 * `process.exitCode`, and calls `command.error(...)` for a usage error.
 */
const COMMANDS: Record<string, () => Promise<{ register(program: Command): void }>> = {
  run: () => import('./run/index.js'),
  trace: () => import('./trace/index.js'),
  status: () => import('./status/index.js'),
  bench: () => import('./bench/index.js'),
  selftest: () => import('./selftest/index.js'),
  doctor: () => import('./doctor/index.js'),
  container: () => import('./container/index.js'),
};

const USAGE_ERROR = 2;

async function main(args: string[]): Promise<void> {
  const program = new Command('collectives')
    .description('Start, time and check jobs that use node-collectives.')
    .version(packageVersion())
    .addHelpText('after', '\nExample:\n  collectives run -n 4 train.ts')
    .showHelpAfterError('(add --help for usage)')
    .enablePositionalOptions()
    .exitOverride();

  // Only the command that was asked for is loaded. The help text and an unknown command need them
  // all.
  const all = Object.entries(COMMANDS);
  const asked = all.filter(([name]) => name === args[0]);
  for (const [, load] of asked.length > 0 ? asked : all) (await load()).register(program);
  await program.parseAsync(args, { from: 'user' });
}

main(process.argv.slice(2)).catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : USAGE_ERROR;
  } else if (error instanceof CollectiveError) {
    console.error(`collectives: ${error.message}`);
    process.exitCode = error.code === 'ERR_INVALID_ARGUMENT' ? USAGE_ERROR : 1;
  } else {
    throw error;
  }
});
