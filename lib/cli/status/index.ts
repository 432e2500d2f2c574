// This folder is `collectives status`, which shows what this user's ranks on this host are doing.
// main.ts registers it, and it runs on the main thread. ask.ts finds and asks the ranks, report.ts
// checks their answers, jobs.ts works out who holds each job up, and render.ts makes the screen.
import type { Command } from 'commander';
import { escapeControls } from '../../common/log.js';
import { askRanks } from './ask.js';
import { jobsOf } from './jobs.js';
import { render } from './render.js';

const WIDTH_OF_FILES = 100;

export function register(program: Command): void {
  program
    .command('status')
    .description('Show what your ranks on this host are doing, and whom they wait for.')
    .option('--json', 'print every rank and communicator as JSON')
    .action(async ({ json }: { json?: boolean }) => {
      const jobs = jobsOf(await askRanks());
      const width = (process.stdout.isTTY && process.stdout.columns) || WIDTH_OF_FILES;
      const lines = json ? JSON.stringify({ jobs }, null, 2).split('\n') : render(jobs, width);
      console.log(lines.map(escapeControls).join('\n'));
    });
}
