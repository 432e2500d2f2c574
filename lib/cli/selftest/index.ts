// This folder is `collectives selftest`, which checks every collective, op and dtype against known
// answers. main.ts registers it. This file declares the flags, and then rank.ts runs on the main
// thread of every rank.
import type { Command } from 'commander';
import { runAsJob } from '../verify/job.js';
import { selftest, type Settings } from './rank.js';
import { Report } from './report.js';

const EXAMPLES = `
Examples:
  collectives selftest               (every card, or two ranks on cpu)
  collectives selftest --hpus 0,1 --report report.txt
  collectives selftest --ips 10.0.0.1,10.0.0.2 -n 4    (on each host)
  mpirun -n 4 collectives selftest --backend mpi`;

export function register(program: Command): void {
  const command = program
    .command('selftest')
    .description('Check every collective, op and dtype on a backend.')
    .option('--json', 'print one JSON document')
    .option('--report <file>', 'also write what a bug report needs, even if the job fails')
    .addHelpText('after', EXAMPLES);
  runAsJob(command, {
    settings(): Settings {
      const { json = false, report } = command.opts<Partial<Settings>>();
      return { json, report };
    },
    observe: async ({ report }, options) =>
      report === undefined ? undefined : Report.start(report, options),
    perform: selftest,
  });
}
