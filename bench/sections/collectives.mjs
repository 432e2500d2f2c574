import { FORMS, Grid, sizesOf, targetAt } from '../grid.mjs';
import { Entry, fastest, ratio } from '../race.mjs';
import { atLeast } from '../report.mjs';

const TARGETS = { '1M': 1, '16M': 1 };

export default {
  about: 'The other collectives against MPI',
  rows: ['broadcast', 'allgather', 'gather', 'scatter', 'reduceScatter', 'alltoall', 'send'],
  sizes: sizesOf('1M 16M'),

  async run(run) {
    const { contenders } = run;
    const ours = contenders.ours();
    const jobsOf = (wanted) =>
      contenders.mpis.filter(({ family }) => family === wanted).map((mpi) => contenders.inC(mpi));
    const [openmpi, mpich] = [jobsOf('openmpi'), jobsOf('mpich')];

    const rows = [];
    let sizes;
    for (const operation of run.rows) {
      const grid = await Grid.race(run, (bytes) => ({
        ours: Object.keys(FORMS).map((form) => new Entry(ours, { operation, bytes, form })),
        openmpi: openmpi.map((job) => new Entry(job, { operation, bytes })),
        mpich: mpich.map((job) => new Entry(job, { operation, bytes })),
      }));
      sizes = grid.head;
      Object.values(FORMS).forEach((form, index) => {
        const cells = grid.map(({ ours, openmpi, mpich }, bytes) => [
          ours[index].time,
          atLeast(ratio(fastest(openmpi), ours[index]), targetAt(TARGETS, bytes)),
          ratio(fastest(mpich), ours[index]),
        ]);
        rows.push([`\`${operation}\`, ${form}`, ...cells.flat()]);
      });
    }
    const title = 'The other collectives';
    const note =
      "Our time on 2 ranks, then the faster Open MPI's and MPICH's time over it. " +
      'The size is that of the largest array in the call.';
    const head = ['', ...sizes.flatMap((size) => [`${size}, µs`, 'Open MPI', 'MPICH'])];
    return { tables: [{ title, note, head, rows }] };
  },
};
