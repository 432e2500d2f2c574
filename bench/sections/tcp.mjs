import { Grid, sizesOf } from '../grid.mjs';
import { Entry, ratio } from '../race.mjs';
import { atMost } from '../report.mjs';

const OVER_TCP = {
  openmpi: { OMPI_MCA_pml: 'ob1', OMPI_MCA_btl: 'tcp,self' },
  mpich: { MPIR_CVAR_NOLOCAL: 1, UCX_TLS: 'tcp,self', FI_PROVIDER: 'tcp' },
};

async function compare(run, mpi) {
  const { contenders } = run;
  const env = OVER_TCP[mpi.family];
  const inC = contenders.inC(mpi, { env });
  const ours = (COLLECTIVES_CHECK) => contenders.ours({ mpi, env: { ...env, COLLECTIVES_CHECK } });
  const [unchecked, checked] = [ours(0), ours(1)];
  const grid = await Grid.race(run, (bytes) => ({
    polled: new Entry(inC, { bytes, operation: 'iallreduce' }),
    blocking: new Entry(inC, { bytes }),
    unchecked: new Entry(unchecked, { bytes, form: 'await' }),
    checked: new Entry(checked, { bytes, form: 'await' }),
  }));
  await Promise.all([inC, unchecked, checked].map((job) => job.stop()));
  return {
    title: `The \`mpi\` backend on ${mpi.title}, over loopback TCP`,
    note:
      'Float32 sum in place on 2 ranks, awaited. MPI is called from C. The ranks share a host, ' +
      'so the check goes over a Unix socket; between hosts it takes a TCP exchange.',
    head: ['', ...grid.head],
    rows: [
      grid.row('`check: false` over `MPI_Iallreduce`', ({ unchecked, polled }, bytes) =>
        atMost(ratio(unchecked, polled), bytes >= 2 ** 24 ? 1.15 : undefined),
      ),
      grid.row('`check: false` over `MPI_Allreduce`', (it) => ratio(it.unchecked, it.blocking)),
      grid.row('`check: true` over `check: false`', (it) => ratio(it.checked, it.unchecked)),
      grid.row('`check: false`, µs', ({ unchecked }) => unchecked.time),
      grid.row('`check: true`, µs', ({ checked }) => checked.time),
      grid.row('`MPI_Iallreduce`, µs', ({ polled }) => polled.time),
      grid.row('`MPI_Allreduce`, µs', ({ blocking }) => blocking.time),
    ],
  };
}

export default {
  about: 'The mpi backend against the same MPI from C, over loopback TCP',
  rows: [],
  sizes: sizesOf('8 64K 1M 16M 64M'),

  async run(run) {
    const tables = [];
    for (const mpi of run.contenders.mpis) tables.push(await compare(run, mpi));
    return { tables };
  },
};
