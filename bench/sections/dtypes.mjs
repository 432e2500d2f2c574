import { formatSize } from '../../dist/cli/bench/sizes.js';
import { DTYPES, isFloat, OPS, takesOp } from '../../dist/common/dtypes.js';
import { sizesOf, targetAt } from '../grid.mjs';
import { Entry, race, ratio } from '../race.mjs';
import { atLeast } from '../report.mjs';
import { FEWEST_CALLS } from '../workload.mjs';

export default {
  about: 'Every op and dtype against float32 sum',
  rows: [...DTYPES],
  sizes: sizesOf('1M'),

  async run({ contenders, rows: dtypes, sizes, pace }) {
    const ours = contenders.ours();
    const tables = [];
    for (const bytes of sizes) {
      const rows = [];
      for (const dtype of dtypes) {
        const entry = (work) => new Entry(ours, { bytes, mostCalls: FEWEST_CALLS, ...work });
        const usual = entry({});
        const entries = OPS.map((op) => (takesOp(dtype, op) ? entry({ dtype, op }) : undefined));
        await race([usual, ...entries], pace);
        const target = (op) =>
          targetAt({ '1M': op === 'prod' && !isFloat(dtype) ? 0.25 : 0.5 }, bytes);
        rows.push([dtype, ...OPS.map((op, i) => atLeast(ratio(usual, entries[i]), target(op)))]);
      }
      tables.push({
        title: `Every op and dtype at ${formatSize(bytes)}`,
        note: 'Bytes per second as a share of float32 sum. `allreduceSync` in place, on 2 ranks.',
        head: ['', ...OPS],
        rows,
      });
    }
    return { tables };
  },
};
