// This is what each rank of `collectives bench` runs. Only rank 0 prints the report.
import { writeFileSync } from 'node:fs';
import { CollectiveError, invalidArgument, messageOf } from '../../common/errors.js';
import { BACKENDS } from '../../common/options.js';
import type { Communicator } from '../../index.js';
import { listOf, REGISTRY } from '../../vendors/registry.js';
import type { Collective } from '../verify/collectives.js';
import { describeJob, gatherJobInfo } from '../verify/job-info.js';
import { sum } from '../verify/pieces.js';
import { plot } from './plot.js';
import { sweep, type SweepSettings, type Row } from './sweep.js';
import { describeRun, footer, heading, rowLine } from './table.js';

export interface Settings extends SweepSettings {
  collectives: Collective[];
  json: boolean;
  plot?: string;
}

/** Resolves to whether every result was right. */
export async function bench(communicator: Communicator, settings: Settings): Promise<boolean> {
  const isReporter = communicator.rank === 0;
  const usageError = checkAgainstJob(communicator, settings);
  if (usageError && isReporter) throw usageError;
  if (usageError) return false;

  const print = (...lines: string[]) => {
    if (isReporter && !settings.json) console.log(lines.join('\n'));
  };

  const job = await gatherJobInfo(communicator);
  const description = describeRun(job, settings);
  print(...[description, ...describeJob(job)].map((line) => `# ${line}`));
  const rows: Row[] = [];
  for (const collective of settings.collectives) {
    print(...heading(collective));
    for await (const row of sweep(communicator, collective, settings)) {
      rows.push(row);
      print(rowLine(row));
    }
  }

  const measured = rows
    .flatMap(({ outOfPlace, inPlace }) => [outOfPlace ?? [], inPlace ?? []])
    .flat();
  const wrong = settings.check > 0 ? sum(measured.map(({ wrong }) => wrong ?? 0)) : null;
  const averageBusbw = sum(measured.map(({ busbw }) => busbw)) / measured.length;
  print(...footer(wrong, averageBusbw));
  if (isReporter && settings.json) {
    const { memory, sync, inFlight } = settings;
    console.log(
      JSON.stringify({ ...job, memory, sync, inFlight, rows, wrong, averageBusbw }, null, 2),
    );
  }
  if (isReporter && settings.plot) save(settings.plot, plot(rows, description));
  return !wrong;
}

/**
 * Returns the error for a flag that is wrong for this job, which cannot be known before joining.
 */
function checkAgainstJob({ size, backend, device }: Communicator, { root, memory }: Settings) {
  if (root !== 'all' && root >= size) {
    return invalidArgument('--root', `a rank from 0 to ${size - 1}, or all`, root);
  }
  if (memory === 'card' && !device) {
    const withCards = BACKENDS.filter((it) => REGISTRY[it].vendor ?? REGISTRY[it].simulatesCards);
    return invalidArgument('With --on-card, the backend', listOf(withCards, 'or'), backend);
  }
}

function save(file: string, picture: string): void {
  try {
    writeFileSync(file, picture);
  } catch (cause) {
    const message = `--plot could not write ${file}: ${messageOf(cause)}`;
    throw new CollectiveError('ERR_INVALID_ARGUMENT', message, { cause });
  }
}
