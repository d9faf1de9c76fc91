/** From a click on a link to the article's first byte, in Chromium with the built extension, against the demo. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Page } from '@playwright/test';
import Fastify from 'fastify';
import { PAGES } from '../../../extension/addresses.ts';
import { SESSION_COOKIE } from '../../../protocol/http.ts';
import { openProfile, type Profile } from '../../support/chromium.ts';
import { startDemo, type Demo } from '../../support/demo.ts';
import type { Benchmark } from '../bench.ts';
import { percentile, type Result } from '../measure.ts';

const ROUNDS = 9;
/** A reader takes at least this long between two clicks, and the browser finishes what it was doing. */
const PAUSE_MS = 1500;

async function subscribe(profile: Profile, demo: Demo): Promise<Page> {
  await profile.grantHosts(['http://*.anonpass.localhost/*']);
  const options = await profile.context.newPage();
  await options.goto(`${profile.url(PAGES.options)}#server=${demo.server}&code=${demo.codes[0]}`);
  await options.getByRole('button', { name: 'Subscribe' }).click();
  await options.getByRole('button', { name: 'New identity' }).waitFor();
  return options;
}

async function click(
  { context }: Profile,
  linkingPage: string,
): Promise<{ page: Page; ms: number; secret?: string }> {
  const page = await context.newPage();
  await page.goto(linkingPage);
  await sleep(PAUSE_MS);
  const clickedAt = await page.evaluate(() => {
    setTimeout(() => document.querySelector('a')!.click());
    return Date.now();
  });
  await page.locator('article .body').waitFor();
  const firstByteAt = await page.evaluate(() => {
    const [navigation] = performance.getEntriesByType('navigation') as PerformanceNavigationTiming[];
    return performance.timeOrigin + navigation!.responseStart;
  });
  const secret = (await context.cookies()).find(({ name }) => name === SESSION_COOKIE)?.value;
  return { page, ms: firstByteAt - clickedAt, secret };
}

const summary = (times: number[]): Result => ({ ms: percentile(times, 0.5), slowestMs: Math.max(...times) });

export const run: Benchmark = async ({ progress, table }) => {
  const demo = await startDemo(['--seats', '255']);
  const profile = await openProfile().catch((error: unknown) =>
    demo.stop().then(() => Promise.reject(error)),
  );
  const elsewhere = Fastify({ forceCloseConnections: true });
  try {
    elsewhere.get('/', (_request, reply) =>
      reply.type('text/html').send(`<a href="${demo.article}">Read</a>`),
    );
    const linkingPage = await elsewhere.listen({ host: '127.0.0.1', port: 0 });
    const options = await subscribe(profile, demo);
    const [logins, later, secrets] = [[] as number[], [] as number[], new Set<string | undefined>()];
    for (let round = 0; round <= ROUNDS; round++) {
      progress(`Identity ${round + 1} of ${ROUNDS + 1}`);
      const [first, second] = [await click(profile, linkingPage), await click(profile, linkingPage)];
      logins.push(first.ms);
      later.push(second.ms);
      secrets.add(first.secret);
      await Promise.all([first.page.close(), second.page.close()]);
      await options.getByRole('button', { name: 'New identity' }).click();
    }
    if (secrets.size !== logins.length) throw new Error('A click that should have logged in did not.');

    const results = {
      'click-first-ever': summary(logins.slice(0, 1)),
      'click-with-login': summary(logins.slice(1)),
      'click-in-session': summary(later),
    };
    const rows = Object.entries(results).map(([name, { ms, slowestMs = 0 }]) => [name, ms, slowestMs]);
    table([['Elapsed time', 'median ms', 'slowest ms'], ...rows]);
    return results;
  } finally {
    await profile.close();
    await Promise.all([demo.stop(), elsewhere.close()]);
  }
};
