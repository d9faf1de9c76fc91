/** A page full of trackers, in real Chromium. The outside host counts connections, not only requests. */
import { afterAll, beforeAll, expect, it } from 'vitest';
import type { Browser } from '@playwright/test';
import { GATEWAY, NEWS, startNews } from '../gateway/testing/gateway.ts';
import { startSite, until } from '../gateway/testing/http.ts';
import { launchChromium } from './support/chromium.ts';

let browser: Browser;
beforeAll(async () => void (browser = await launchChromium()));
afterAll(() => browser.close());

const pageFor = (outside: string): string => `<!doctype html>
  <link rel="preconnect" href="${outside}"><link rel="stylesheet" href="${outside}/style">
  <script src="${outside}/script"></script><img src="${outside}/pixel"><iframe src="${outside}/frame"></iframe>
  <script>window.tried = fetch('${outside}/fetch', { mode: 'no-cors' }).catch(() => {})</script>`;

const scriptFor = (outside: string): string => `<script>
  document.head.append(Object.assign(document.createElement('link'), { rel: 'preconnect', href: '${outside}' }));
  document.write('<iframe src="${outside}/frame"></iframe>');
</script>`;

async function visit(isAllowed: boolean, confine: true | 'strict' = true) {
  const outside = await startSite();
  let connections = 0;
  outside.server.on('connection', () => connections++);
  const { port, login } = await startNews(
    (_request, response) => {
      const headers = {
        'content-type': 'text/html',
        link: `<${outside.url}>; rel=preconnect`,
        'content-security-policy': `object-src 'none'; img-src 'none'; report-uri ${outside.url}/report`,
      };
      response
        .writeHead(200, headers)
        .end(pageFor(outside.url) + (confine === 'strict' ? scriptFor(outside.url) : ''));
    },
    { site: { confine, allowHosts: isAllowed ? [outside.url] : [] } },
  );
  const context = await browser.newContext();
  await context.addCookies([{ name: 'anonpass', value: await login(), domain: `.${GATEWAY}`, path: '/' }]);
  const page = await context.newPage();
  expect((await page.goto(`http://${NEWS}:${port}/`))?.status()).toBe(200);
  await page.evaluate('tried');
  return { paths: () => outside.seen.map(({ url }) => url), connections: () => connections };
}

it('opens no connection to an outside host', async () => {
  expect((await visit(false)).connections()).toBe(0);
});

it('if strict, opens none for a frame or a hint that a script adds', async () => {
  expect((await visit(false, 'strict')).connections()).toBe(0);
});

it.each([true, 'strict'] as const)(
  "loads from an allowed host, within the site's own policy (%s)",
  async (confine) => {
    const { paths } = await visit(true, confine);
    await until(() => new Set(paths()).size >= 4);
    expect(new Set(paths())).toEqual(new Set(['/fetch', '/frame', '/script', '/style']));
  },
);
