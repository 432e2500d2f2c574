import { backends } from 'node-collectives';
import { describe } from 'vitest';
import { conformance } from './suite.js';

/** Declares the suite for a vendor's cards. It is skipped unless this host has two. */
export async function conformanceOnCards(backend: 'bkcl' | 'hccl'): Promise<void> {
  // Not `available`: with cards present, a library that does not load must fail the suite.
  const cards = (await backends()).find(({ name }) => name === backend)!.devices.length;

  describe.skipIf(cards < 2)(`needs two ${backend} cards, and this host has ${cards}`, () => {
    conformance({ backend, size: 2, runs: 3, longBytes: 2 ** 20 });
    conformance({ backend, size: 2, chunkBytes: 4096, reproducible: true });
    conformance({ backend, size: 2, chunkBytes: 4096, check: false });
    if (cards > 2) conformance({ backend, size: cards });
  });
}
