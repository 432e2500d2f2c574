import { conformance, mockLike } from './suite.js';

conformance({ ...mockLike(undefined), size: 1 });
conformance({ ...mockLike(undefined), size: 2 });
conformance({ ...mockLike('hccl'), size: 3, chunkBytes: 256 });
conformance({ ...mockLike('bkcl'), size: 2, chunkBytes: 256, check: false });
