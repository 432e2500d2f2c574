// This is what each rank of `collectives selftest` runs. Only rank 0 prints the report.
import { DTYPES, OPS } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import { describeJob, gatherJobInfo } from '../verify/job-info.js';
import { check, type Findings } from './checks.js';

export interface Settings {
  json: boolean;
}

const COLUMN = 11;
const MAX_FAILURES_SHOWN = 20;

/** Resolves to whether every result was right. */
export async function selftest(communicator: Communicator, { json }: Settings): Promise<boolean> {
  const isReporter = communicator.rank === 0;
  const job = await gatherJobInfo(communicator);
  // This is printed first, so that a run which ends in a library's error still says what it ran on.
  if (isReporter && !json) console.log(describeJob(job).join('\n'));

  const findings = await check(communicator);
  const ok = findings.failures.length === 0;
  if (isReporter && json) console.log(JSON.stringify({ ...job, ok, ...findings }, null, 2));
  else if (isReporter) {
    const sections = [reductionTable(findings), collectiveList(findings), conclusion(findings)];
    for (const lines of sections) console.log(['', ...lines].join('\n'));
  }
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
  const lines = failures
    .slice(0, MAX_FAILURES_SHOWN)
    .map(
      ({ collective, dtype, op, detail, rank }) =>
        `  ${[collective, dtype, op].filter(Boolean).join(' ')} on rank ${rank}: ${detail}`,
    );
  const more = failures.length - lines.length;
  if (more > 0) lines.push(`  and ${more} more, which --json lists`);
  return ['Some results are WRONG:', ...lines];
}
