import { FORMS, Grid } from '../grid.mjs';
import { Entry, ratio } from '../race.mjs';
import { atMost } from '../report.mjs';

const ELEMENT = Float32Array.BYTES_PER_ELEMENT;
const TARGET = 1.5;

/** By how much time rises faster than size, or falls, between two entries. */
function jump(smaller, larger) {
  const rise = ratio(larger, smaller);
  return Math.max(rise / (larger.work.bytes / smaller.work.bytes), 1 / rise);
}

export default {
  about: 'Powers of two and their odd neighbours, in unaligned views',
  rows: Object.keys(FORMS),
  sizes: Array.from({ length: 24 }, (_, step) => 16 * 2 ** step),

  async run(run) {
    const ours = run.contenders.ours();
    const tables = [];
    const series = [];
    for (const form of run.rows) {
      const grid = await Grid.race(run, (bytes) => ({
        steps: [bytes / 2 + ELEMENT, bytes - ELEMENT, bytes, bytes + ELEMENT].map(
          (bytes) => new Entry(ours, { form, bytes: Math.max(bytes, ELEMENT), offset: 1 }),
        ),
      }));
      const cells = grid.map(({ steps: [half, less, exact, more] }) => [
        ...[less, exact, more].map(({ time }) => time),
        atMost(Math.max(jump(less, exact), jump(exact, more)), TARGET),
        atMost(jump(half, less), TARGET),
      ]);
      tables.push({
        title: `Every size, ${FORMS[form]}`,
        note:
          'Microseconds for a float32 sum on 2 ranks, in a view that starts one element into its ' +
          'buffer. A jump is the factor by which time rises faster than size, or falls.',
        head: ['Size', 'One less', 'Exact', 'One more', 'Jump across it', 'Jump from half'],
        rows: grid.head.map((size, index) => [size, ...cells[index]]),
      });
      series.push(grid.series(FORMS[form], ({ steps }, bytes) => bytes / steps[2].time / 1e3));
    }
    return { tables, panels: [{ title: 'Unaligned allreduce: GB/s', scale: 'linear', series }] };
  },
};
