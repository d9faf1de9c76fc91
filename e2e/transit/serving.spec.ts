import { expect, test } from '@playwright/test';
import { startServer } from '../../server/testing/harness.ts';
import { GATE_TOKEN } from './testing/city.ts';

test('the apps are served under a strict policy, with nothing to recognise a phone by, and no other file', async () => {
  const { app, close } = await startServer({
    settings: { turnstile: { gates: [{ name: 'a', token: GATE_TOKEN }] } },
  });
  try {
    for (const path of ['/pass/', '/gate/', '/pass/service-worker.js']) {
      const { statusCode, headers } = await app.inject(path);
      expect(statusCode).toBe(200);
      expect(headers['content-security-policy']).toMatch(/^default-src 'self';.*frame-ancestors 'none'/);
      expect(Object.keys(headers).filter((name) => /etag|last-modified|cookie/.test(name))).toEqual([]);
    }
    for (const name of ['gate.html', '..%2Fcli%2Fmain.js', 'assets', 'constructor']) {
      expect((await app.inject(`/pass/${name}`)).statusCode).toBe(404);
    }
  } finally {
    await close();
  }
});

test('a service without turnstiles serves neither', async () => {
  const { app, close } = await startServer();
  const answers = await Promise.all([app.inject('/pass/'), app.inject('/gate/')]).finally(close);
  expect(answers.map(({ statusCode }) => statusCode)).toEqual([404, 404]);
});
