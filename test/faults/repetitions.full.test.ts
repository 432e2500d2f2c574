import { describe, test } from 'vitest';
import { waitForSleeper } from './idling.js';
import { BACKENDS } from './support.js';
import { terminateWorkers } from './workers.js';

describe.each(BACKENDS)('%s', { timeout: 600_000 }, (backend) => {
  test('a process outlives a hundred terminated workers', () => terminateWorkers(backend, 100));
  test('ranks wait five seconds on next to no CPU', () => waitForSleeper(backend, 5000));
});
