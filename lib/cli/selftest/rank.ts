// This is what each rank of `collectives selftest` runs. Only rank 0 prints the report.
import { DTYPES, OPS } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import { REGISTRY } from '../../vendors/registry.js';
import { describeJob, gatherJobInfo } from '../verify/job-info.js';
import { check, type Failure, type Findings } from './checks.js';
import type { Report } from './report.js';

export interface Settings {
  json: boolean;
  /** The file of `--report`. */
  report?: string;
}

const COLUMN = 11;
const MAX_FAILURES_SHOWN = 20;
const NOT_TESTED = [
  "The library's collectives were NOT tested: one rank has no peer, and never calls them.",
  'Only the card, its memory and the copies were. Run selftest on two cards or more.',
];

/** Resolves to whether every result was right. */
export async function selftest(
  communicator: Communicator,
  { json }: Settings,
  report?: Report,
): Promise<boolean> {
  const isReporter = communicator.rank === 0;
  const print = (heading: string, lines: string[]) => {
    if (isReporter && !json) console.log(lines.join('\n'));
    if (isReporter) report?.add(heading, lines);
  };
  report?.onStep("gathering the ranks' hosts and cards");
  const job = await gatherJobInfo(communicator);
  // This is printed first, so that a run which ends in a library's error still says what it ran on.
  print('job', describeJob(job));

  const findings = await check(communicator, report && ((step) => report.onStep(step)));
  const ok = findings.failures.length === 0;
  const libraryTested = communicator.size > 1 || !REGISTRY[communicator.backend].vendor;
  const sections = libraryTested
    ? [reductionTable(findings), collectiveList(findings), conclusion(findings)]
    : [collectiveList(findings), conclusion(findings), NOT_TESTED];
  print(
    'results',
    sections.flatMap((lines) => ['', ...lines]),
  );
  if (isReporter && findings.failures.length > MAX_FAILURES_SHOWN) {
    report?.add('all wrong results', findings.failures.map(describeFailure));
  }
  if (isReporter && json) {
    console.log(JSON.stringify({ ...job, ok, libraryTested, ...findings }, null, 2));
  }
  report?.onStep('closing');
  return ok;
}

function reductionTable({ reductions }: Findings): string[] {
  const rows = DTYPES.map((dtype) => [
    dtype,
    ...OPS.map((op) => {
      const pair = reductions.find((it) => it.dtype === dtype && it.op === op);
      return pair ? `${pair.verdict}${pair.distrusted ? '*' : ''}` : '-';
    }),
  ]);
  const lines = [['', ...OPS], ...rows].map((cells) =>
    cells
      .map((cell) => cell.padEnd(COLUMN))
      .join('')
      .trimEnd(),
  );
  if (reductions.some(({ verdict }) => verdict === 'composed')) {
    lines.push('', 'composed: moved by the library and folded on the host, which is slower.');
  }
  if (reductions.some(({ distrusted }) => distrusted)) {
    lines.push("*: the library's own reduction gave a wrong answer, so it is not used.");
  }
  return lines;
}

function collectiveList({ collectives }: Findings): string[] {
  return collectives.map(({ name, verdict }) => name.padEnd(2 * COLUMN) + verdict);
}

function conclusion({ failures }: Findings): string[] {
  if (failures.length === 0) return ['Every result is right.'];
  const lines = failures.slice(0, MAX_FAILURES_SHOWN).map(describeFailure);
  const more = failures.length - lines.length;
  if (more > 0) lines.push(`  and ${more} more, which --json lists`);
  return ['Some results are WRONG:', ...lines];
}

function describeFailure({ collective, dtype, op, detail, rank }: Failure): string {
  return `  ${[collective, dtype, op].filter(Boolean).join(' ')} on rank ${rank}: ${detail}`;
}
