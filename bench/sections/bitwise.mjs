import { DTYPES, takesOp } from '../../dist/common/dtypes.js';
import { Grid, sizesOf, targetAt } from '../grid.mjs';
import { Entry, ratio } from '../race.mjs';
import { atMost } from '../report.mjs';

const OPS = ['and', 'or', 'xor'];
const TARGETS = { '1M': 1.1, '16M': 1.1 };

export default {
  about: 'The bitwise ops against the sum of the same integers',
  rows: DTYPES.filter((dtype) => takesOp(dtype, 'xor')),
  sizes: sizesOf('1M 16M'),

  async run(run) {
    const ours = run.contenders.ours();
    const rows = [];
    let sizes;
    for (const dtype of run.rows) {
      const grid = await Grid.race(run, (bytes) => {
        const entry = (op) => new Entry(ours, { bytes, dtype, op });
        return { sum: entry('sum'), bitwise: OPS.map(entry) };
      });
      sizes = grid.head;
      const cells = grid.map(({ sum, bitwise }, bytes) => [
        sum.time,
        ...bitwise.map((entry) => atMost(ratio(entry, sum), targetAt(TARGETS, bytes))),
      ]);
      rows.push([dtype, ...cells.flat()]);
    }
    const head = ['', ...sizes.flatMap((size) => [`${size} sum, µs`, ...OPS])];
    const note =
      "The time of a sum, then each op's time over it. `allreduceSync` in place, on 2 ranks.";
    return { tables: [{ title: 'The bitwise ops', note, head, rows }] };
  },
};
