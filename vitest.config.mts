import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // The built package must load as Node loads it, or there would be two copies of its classes.
    server: { deps: { external: [/\/dist\//] } },
  },
});
