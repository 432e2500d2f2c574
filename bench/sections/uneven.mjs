import { againstMpi } from '../against-mpi.mjs';
import { sizesOf } from '../grid.mjs';

const note =
  'One piece is twice as long as the other, and both sides write into arrays that they already have. ' +
  '`MPI_Alltoallv` is told the counts that will arrive, and ours finds them out.';

export default {
  about: 'The collectives with uneven pieces, and scan, against MPI',
  rows: ['allgatherv', 'gatherv', 'scatterv', 'reduceScatterv', 'alltoallv', 'scan'],
  sizes: sizesOf('1M 16M'),
  run: (run) => againstMpi(run, { title: 'Uneven pieces, and scan', note, untargeted: ['scan'] }),
};
