import { availableParallelism } from 'node:os';
import { configDefaults, defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => ({
  test: {
    include: ['test/**/*.test.ts', 'examples/*.test.ts'],
    // `npm run test:full` sets the mode.
    exclude: [...configDefaults.exclude, ...(mode === 'full' ? [] : ['**/*.full.test.ts'])],
    // On two cores the default is one file at a time, though tests mostly wait for their ranks.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    // Open MPI gives its ranks a terminal, where Node would colour what tests compare.
    env: { NO_COLOR: '1', FORCE_COLOR: '0' },
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // The built package must load as Node loads it, or there would be two copies of its classes.
    server: { deps: { external: [/\/dist\//] } },
  },
}));
