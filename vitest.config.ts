import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['**/*.test.ts'],
    exclude: ['**/node_modules/**', 'dist/**'],
    // Worker threads and spawned commands run the compiled code.
    globalSetup: '.ci/compile.mjs',
    // Limits that catch a hang. No test asserts speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 3,
    // Loading the libraries and compiling the curve for each file would take longer than most files do.
    isolate: false,
    restoreMocks: true,
    unstubGlobals: true,
  },
});
