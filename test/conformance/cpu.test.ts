import { addon } from '../../dist/addon/index.js';
import { conformance } from './suite.js';

const backend = 'cpu';
const { active, supported } = addon().kernels();

for (const size of [1, 2, 3, 5]) {
  conformance({ backend, size, chunkBytes: 128 });
  if (size === 2 || size === 3) conformance({ backend, size, longBytes: 600_000 });
  for (const kernels of supported.filter((name) => name !== active)) {
    conformance({ backend, size, kernels, only: ['reductions', 'bitwise'] });
  }
}
