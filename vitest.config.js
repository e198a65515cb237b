import { defineConfig } from 'vitest/config';

/** These folders run the engine in the test's own process. Real pi, real runners and long runs go in any other. */
const QUICK = ['test/unit/**/*.test.ts', 'test/lifecycle/**/*.test.ts'];

export default defineConfig({
  test: {
    globalSetup: ['test/tools.ts'],
    maxWorkers: 2,
    projects: [
      { name: 'quick', include: QUICK },
      { name: 'slow', include: ['test/**/*.test.ts'], exclude: [...QUICK, 'test/fixtures/**'] },
    ].map((tier) => ({ test: { ...tier, setupFiles: ['test/setup.ts'], testTimeout: 120_000, hookTimeout: 120_000 } })),
  },
});
