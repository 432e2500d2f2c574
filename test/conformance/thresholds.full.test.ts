// Uneven pieces around every limit at its real size, which the short runs shrink.
import { onNamedHosts } from '../gloo/layouts.js';
import { under } from '../mpi/launcher.js';
import { systemOpenMpi } from '../support/programs.mjs';
import { onStandIn, VENDORS } from '../vendors/stand-in.js';
import { conformance, mockLike, type Configuration } from './suite.js';

const common = {
  size: 3,
  longBytes: 2 ** 24,
  only: ['thresholds'],
} satisfies Partial<Configuration>;

for (const size of [2, 3]) conformance({ ...common, backend: 'cpu', size });
conformance({ ...common, ...mockLike(undefined), size: 2 });
for (const backend of VENDORS)
  conformance({ ...common, backend, size: 2, start: () => onStandIn(backend) });
conformance({ ...common, backend: 'gloo', start: () => onNamedHosts('aba') });
const mpi = systemOpenMpi();
if (mpi) conformance({ ...common, backend: 'mpi', start: () => under(mpi, 3) });
