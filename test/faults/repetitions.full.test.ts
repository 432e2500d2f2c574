import { describe, test } from 'vitest';
import { terminateWorkers, waitForLateRank } from './scenarios.js';
import { BACKENDS } from './support.js';

describe.each(BACKENDS)('%s', { timeout: 600_000 }, (backend) => {
  test('a process outlives a hundred terminated workers', () => terminateWorkers(backend, 100));
  test('ranks wait five seconds on next to no CPU', () => waitForLateRank(backend, 5000));
});
