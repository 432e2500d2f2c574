// The conformance suite on `cpu` and on each real adapter.
import { conformance } from '../../conformance/suite.js';
import { onNamedHosts } from '../../gloo/layouts.js';
import { under } from '../../mpi/launcher.js';
import { systemOpenMpi } from '../../support/programs.mjs';
import { onStandIn, VENDORS } from '../../vendors/stand-in.js';

const mpi = systemOpenMpi();
if (!mpi) throw new Error('The sanitizers need Open MPI (apt install openmpi-bin)');

// Only the baseline kernels are instrumented.
const common = { size: 2, chunkBytes: 1024, kernels: 'baseline' };
conformance({ ...common, backend: 'cpu' });
for (const backend of VENDORS) conformance({ ...common, backend, start: () => onStandIn(backend) });
conformance({ ...common, backend: 'mpi', start: () => under(mpi, 2) });
conformance({ ...common, backend: 'gloo', size: 3, start: () => onNamedHosts('aba') });
