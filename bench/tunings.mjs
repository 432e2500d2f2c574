// Settings that beat an MPI's defaults at some size. At each size they are all tried, and the best
// one races.

/**
 * Makes glibc keep freed memory. Otherwise each large call maps its scratch buffer anew, and faults
 * on every page.
 */
const KEEP_HEAP = { MALLOC_MMAP_MAX_: 0, MALLOC_TRIM_THRESHOLD_: 2 ** 32 };

function segmentedRing(kibibytes) {
  return {
    ...KEEP_HEAP,
    OMPI_MCA_coll_tuned_use_dynamic_rules: 1,
    OMPI_MCA_coll_tuned_allreduce_algorithm: 'segmented_ring',
    OMPI_MCA_coll_tuned_allreduce_algorithm_segmentsize: kibibytes * 1024,
    OMPI_MCA_btl_vader_single_copy_mechanism: 'none',
  };
}

const EAGER = {
  OMPI_MCA_btl_vader_eager_limit: 66_000,
  OMPI_MCA_btl_vader_rndv_eager_limit: 66_000,
  OMPI_MCA_btl_vader_max_send_size: 66_000,
  OMPI_MCA_btl_vader_segment_size: 2 ** 25,
};

function releaseGather(kibibytes, cells) {
  return {
    MPIR_CVAR_ALLREDUCE_COMPOSITION: 3,
    MPIR_CVAR_ALLREDUCE_POSIX_INTRA_ALGORITHM: 'release_gather',
    MPIR_CVAR_REDUCE_INTRANODE_BUFFER_TOTAL_SIZE: kibibytes * 1024,
    MPIR_CVAR_REDUCE_INTRANODE_NUM_CELLS: cells,
    MPIR_CVAR_BCAST_INTRANODE_BUFFER_TOTAL_SIZE: kibibytes * 1024,
    MPIR_CVAR_BCAST_INTRANODE_NUM_CELLS: cells,
  };
}

export const TUNINGS = [
  { mpi: 'openmpi', title: 'ring of 64 KiB segments', env: segmentedRing(64) },
  {
    mpi: 'openmpi',
    title: 'eager ring of 32 KiB segments',
    env: { ...segmentedRing(32), ...EAGER },
  },
  {
    mpi: 'openmpi',
    title: 'shared-memory collectives',
    env: { OMPI_MCA_coll_sm_priority: 100, OMPI_MCA_coll_sm_fragment_size: 65_536 },
  },
  { mpi: 'mpich5', title: 'release-gather through 256 KiB', env: releaseGather(256, 4) },
  { mpi: 'mpich5', title: 'release-gather through 1 MiB', env: releaseGather(1024, 8) },
];
