import { defineConfig } from '@playwright/test';

export default defineConfig({
  testDir: 'e2e',
  testMatch: '**/*.spec.ts',
  timeout: 150_000,
  expect: { timeout: 30_000 },
  // Many tests spend their time waiting for an epoch to end.
  workers: 3,
  forbidOnly: true,
  reporter: 'list',
});
