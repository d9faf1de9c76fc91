import { defineConfig } from '@playwright/test';

export default defineConfig({
  testDir: 'e2e',
  testMatch: '**/*.spec.ts',
  timeout: 150_000,
  expect: { timeout: 30_000 },
  // A third browser uses the time that the others spend waiting for epochs.
  workers: 3,
  forbidOnly: true,
  reporter: 'list',
});
