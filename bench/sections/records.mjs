import { FORMS, Grid, sizesOf, targetAt } from '../grid.mjs';
import { Entry, ratio } from '../race.mjs';
import { atMost } from '../report.mjs';

const listLength = 500;
const TARGETS = { '1M': 1.3, '16M': 1.3 };

export default {
  about: `A record of ${listLength} arrays against a list of the same arrays`,
  rows: Object.keys(FORMS),
  sizes: sizesOf('1M 16M'),

  async run(run) {
    const ours = run.contenders.ours();
    const rows = [];
    for (const form of run.rows) {
      const grid = await Grid.race(run, (bytes) => {
        const entry = (operation) => new Entry(ours, { operation, form, bytes, listLength });
        return { list: entry('fused'), flat: entry('record'), nested: entry('nestedRecord') };
      });
      const cells = grid.map(({ list, flat, nested }, bytes) => [
        list.time,
        flat.time,
        atMost(ratio(flat, list), targetAt(TARGETS, bytes)),
        ratio(nested, list),
      ]);
      rows.push(...grid.head.map((size, index) => [`${size}, ${FORMS[form]}`, ...cells[index]]));
    }
    const head = [
      'All the arrays',
      'List, µs',
      'Record, µs',
      'Record over list',
      'Nested over list',
    ];
    const note = `Float32 sum on 2 ranks. The nested record holds ${listLength / 2} records of two arrays.`;
    return { tables: [{ title: `A record of ${listLength} arrays`, note, head, rows }] };
  },
};
