import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/tools.ts'],
    setupFiles: ['test/setup.ts'],
    testTimeout: 120_000,
    maxWorkers: 2,
  },
});
