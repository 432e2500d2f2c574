// This folder is `collectives trace`, which reads the files that ranks write to COLLECTIVES_TRACE.
// It passes over them once for the summary (scan.ts) and once more for the merged trace (chrome.ts),
// and holds no call in memory. The launcher uses recording.ts for `run --trace`.
import type { Command } from 'commander';
import { messageOf } from '../../common/errors.js';
import { escapeControls } from '../../common/log.js';
import { writeChromeTrace } from './chrome.js';
import { findJob } from './files.js';
import { requireWritable } from './output-file.js';
import { render } from './render.js';
import { scanJob } from './scan.js';
import { summarize } from './summary.js';

interface TraceOptions {
  output?: string;
  job?: string;
  json?: true;
}

const EXAMPLE = `
Example:
  COLLECTIVES_TRACE=traces collectives run -n 4 train.ts
  collectives trace traces -o trace.json`;

export function register(program: Command): void {
  program
    .command('trace')
    .description("Show where a recorded job's time went, and name its straggler.")
    .argument('<folder>', 'the folder that COLLECTIVES_TRACE named')
    .option('-o, --output <file>', 'also write one Chrome trace, which Perfetto opens')
    .option('--job <id>', 'this job of the folder, and not the latest')
    .option('--json', 'print the summary as JSON')
    .addHelpText('after', EXAMPLE)
    .action(trace);
}

function trace(folder: string, { output, job, json }: TraceOptions): void {
  if (output !== undefined) requireWritable('--output', output);
  const found = findJob(folder, job);
  const scan = scanJob(found.files);
  const summary = summarize(found, scan);
  // JSON.stringify leaves some control characters as they are.
  console.log(json ? escapeControls(JSON.stringify(summary)) : render(summary));
  if (output === undefined) return;
  try {
    writeChromeTrace(output, scan, summary);
    if (!json) console.log(escapeControls(`Wrote ${output}, which https://ui.perfetto.dev opens.`));
  } catch (error) {
    console.error(escapeControls(`collectives: could not write ${output}: ${messageOf(error)}`));
    process.exitCode = 1;
  }
}
