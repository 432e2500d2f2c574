// One rank's part in `collectives selftest`. Rank 0 reports.
import { DTYPES, OPS } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import { describeSetup, setupOf } from '../verify/setup.js';
import { check, type Findings } from './checks.js';

export interface Settings {
  json: boolean;
}

const COLUMN = 11;
const MOST_FAILURES = 20;

/** Resolves to whether every result was right. */
export async function selftest(communicator: Communicator, { json }: Settings): Promise<boolean> {
  const reports = communicator.rank === 0;
  const setup = await setupOf(communicator);
  // First, so that a run which ends in a library's error still says what it ran on.
  if (reports && !json) console.log(describeSetup(setup).join('\n'));

  const findings = await check(communicator);
  const ok = findings.failures.length === 0;
  if (reports && json) console.log(JSON.stringify({ ...setup, ok, ...findings }, null, 2));
  else if (reports) {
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
    .slice(0, MOST_FAILURES)
    .map(
      ({ collective, dtype, op, detail, rank }) =>
        `  ${[collective, dtype, op].filter(Boolean).join(' ')} on rank ${rank}: ${detail}`,
    );
  const more = failures.length - lines.length;
  if (more > 0) lines.push(`  and ${more} more, which --json lists`);
  return ['Some results are WRONG:', ...lines];
}
