import { hugeArrays } from './huge.js';
import { conformance, mockLike } from './suite.js';

for (const like of [undefined, 'bkcl', 'hccl'] as const) {
  for (const size of [1, 2, 3, 8]) conformance({ ...mockLike(like), size, chunkBytes: 512 });
}
conformance({ ...mockLike(undefined), size: 3, chunkBytes: 64, reproducible: true });
// These arrays are longer than two chunks of the default size.
conformance({
  ...mockLike('hccl'),
  size: 2,
  longBytes: 9_000_000,
  only: ['longArrays', 'messages'],
});

hugeArrays('mock');
