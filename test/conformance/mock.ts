import type { Configuration } from './suite.js';

/** The mock backend in separate processes, with a vendor's limits as `createMockWorld` gives them. */
export function mockLike(like: 'bkcl' | 'hccl' | undefined): Omit<Configuration, 'size'> {
  return {
    backend: 'mock',
    label: like && `like ${like}`,
    start: () => ({ env: { COLLECTIVES_INTERNAL_LIKE: like } }),
  };
}
