import { addon } from '../../dist/addon/index.js';
import { hugeArrays } from './huge.js';
import { conformance } from './suite.js';

const backend = 'cpu';

for (const size of [1, 2, 3, 5]) {
  conformance({ backend, size, runs: 3, longBytes: 1_500_000 });
  for (const kernels of addon().kernels().supported) {
    conformance({
      backend,
      size,
      kernels,
      chunkBytes: 192,
      runs: 3,
      only: ['reductions', 'bitwise', 'scans', 'lists'],
    });
  }
}
conformance({ backend, size: 8, chunkBytes: 64 });

hugeArrays(backend);
