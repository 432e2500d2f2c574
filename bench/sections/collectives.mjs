import { againstMpi } from '../against-mpi.mjs';
import { sizesOf } from '../grid.mjs';

export default {
  about: 'The other collectives against MPI',
  rows: ['broadcast', 'allgather', 'gather', 'scatter', 'reduceScatter', 'alltoall', 'send'],
  sizes: sizesOf('1M 16M'),
  run: (run) => againstMpi(run, { title: 'The other collectives' }),
};
