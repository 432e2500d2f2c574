import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { formatSize } from '../../dist/cli/bench/sizes.js';
import { nodeFolder, root } from '../../scripts/tools.mjs';
import { onPath } from '../../test/support/programs.mjs';
import { compile, NODE_RANK } from '../contenders.mjs';
import { sizesOf } from '../grid.mjs';
import { median, repeat } from '../race.mjs';
import { below } from '../report.mjs';

const CALLS = 100_000;
const CONTROL_CALLS = 100;
// The targets are above zero because reading the counters costs a little in each round, and so does
// waiting for a peer that has been descheduled.
const TARGETS = { native: 0.01, heap: 1, system: 0.01 };
const mark = '/collectives-bench-mark';

/** How many system calls lie between the last two marks of a trace. */
function countTraced(trace) {
  const lines = readFileSync(trace, 'utf8').split('\n');
  const marks = lines.flatMap((line, index) => (line.includes(mark) ? [index] : []));
  return marks.at(-1) - marks.at(-2) - 1;
}

export default {
  about: 'What a small Sync call allocates, and its system calls (these need strace)',
  rows: [],
  sizes: sizesOf('8 1K'),

  async run({ contenders, sizes, pace }) {
    const flags = ['-shared', '-fPIC', `-I${join(nodeFolder() ?? '/usr', 'include/node')}`];
    const library = compile('mallocs.c', 'mallocs.so', { flags });
    const trace = join(root, 'out/bench', `trace-${process.pid}`);
    const tracer = onPath('strace') ? ['strace', '-o', trace] : [];
    const counted = ['env', `LD_PRELOAD=${library}`, ...NODE_RANK];
    const job = contenders.ours({ program: (rank) => [...(rank === 0 ? tracer : []), ...counted] });

    async function measure(request, targets = {}) {
      const answers = await repeat(pace.rounds, async () => {
        const [answer] = await job.ask({ task: 'allocations', library, mark, ...request });
        return { ...answer, system: tracer[0] && countTraced(trace) };
      });
      const perCall = (key) => median(answers.map((answer) => answer[key])) / request.calls;
      const counts = ['native', 'heap', ...(tracer[0] ? ['system'] : [])];
      const [native, heap, system] = counts.map((key) => below(perCall(key), targets[key]));
      return [native, heap, system];
    }

    const rows = [];
    try {
      for (const bytes of sizes) {
        rows.push([formatSize(bytes), ...(await measure({ bytes, calls: CALLS }, TARGETS))]);
      }
      const control = { bytes: 8, calls: CONTROL_CALLS, control: true };
      rows.push(['Control: `existsSync(url)`', ...(await measure(control))]);
    } finally {
      rmSync(trace, { force: true });
    }
    const title = 'What one small `allreduceSync` costs besides time';
    const note = `On the calling thread of one of 2 ranks, averaged over ${CALLS.toLocaleString('en')} calls.`;
    const head = ['', 'Native allocations', 'JavaScript heap, bytes', 'System calls'];
    return { tables: [{ title, note, head, rows }] };
  },
};
