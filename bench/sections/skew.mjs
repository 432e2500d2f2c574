import { FORMS, Grid, sizesOf } from '../grid.mjs';
import { Entry, fastest, ratio } from '../race.mjs';
import { above } from '../report.mjs';

const skew = 1e-3;
const AHEAD_FROM = { sync: 2 ** 20, await: 16 * 2 ** 20 };

export default {
  about: 'Arrays rewritten before each call, and ranks that arrive up to 1 ms apart',
  rows: Object.keys(FORMS),
  sizes: sizesOf('64K 1M 16M 128M'),

  async run(run) {
    const { contenders, rows: forms } = run;
    const ours = contenders.ours();
    const mpis = contenders.mpis.map((mpi) => contenders.inC(mpi));
    const grid = await Grid.race(run, (bytes) => ({
      ours: forms.map((form) => new Entry(ours, { bytes, form, skew })),
      mpis: mpis.map((job) => new Entry(job, { bytes, skew })),
    }));
    const rows = [
      ...forms.map((form, index) =>
        grid.row(`The fastest MPI's time over ours, ${FORMS[form]}`, ({ ours, mpis }, bytes) =>
          above(ratio(fastest(mpis), ours[index]), bytes >= AHEAD_FROM[form] ? 1 : undefined),
        ),
      ),
      ...forms.map((form, index) =>
        grid.row(`Ours, ${FORMS[form]}, µs`, ({ ours }) => ours[index].time),
      ),
      grid.row('The fastest MPI, µs', ({ mpis }) => fastest(mpis)?.time),
    ];
    const title = 'Rewritten arrays and late ranks';
    const note =
      'Each of 2 ranks rewrites its array before every call, and one is up to 1 ms late. ' +
      "Time runs from the late rank's arrival.";
    return { tables: [{ title, note, head: ['', ...grid.head], rows }] };
  },
};
