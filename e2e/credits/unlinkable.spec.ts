import { expect } from '@playwright/test';
import { BROWSERS, NAMES } from '../extension/support/fixtures.ts';
import type { Seen } from '../extension/support/front.ts';
import { secretOf } from '../extension/support/reader.ts';
import { TrackingSite } from '../extension/tracking/site.ts';
import { test } from './testing/shop.ts';

const isPage = ({ method, url }: Seen) => method === 'GET' && url.pathname.startsWith('/track/');
const connections = (requests: Seen[]) => [...new Set(requests.map(({ connection }) => connection))];

for (const browser of BROWSERS) {
  test(`${NAMES[browser]}: a top-up, a session and two purchases share nothing @unlinkable`, async ({
    subscriber,
    shop,
  }) => {
    const { front, server } = shop;
    const reader = await subscriber(browser, shop);
    await shop.topUp(reader, 2);
    await reader.send('setPayLimit', { server, limit: 1 });
    const parts = [front.seen.splice(0)];

    // The site's articles are its tracking page. Their price comes from the real gateway.
    const site = new TrackingSite(front);
    const track = front.tamper!;
    front.tamper = (seen, pass) => {
      if (seen.method === 'HEAD') return pass();
      return track(
        seen.url.pathname === '/track/paid' ? { ...seen, url: new URL(site.url('page')) } : seen,
        pass,
      );
    };
    let page = await reader.read(site.url('page'), 'Tracked first');

    for (const id of ['one', 'two']) {
      parts.push(front.seen.splice(0));
      site.visit = id;
      await reader.follow(page, site.url(`paid?from=mark&id=${id}#mark`));
      page = await reader.page(site.url(`paid?id=${id}`), `Tracked ${id}`);
      const found: Record<string, string | null> = await page.evaluate('window.found');
      expect(Object.keys(found).length).toBeGreaterThan(15);
      expect(Object.entries(found).filter(([, mark]) => mark !== null && mark !== id)).toEqual([]);
      expect(await page.evaluate('[location.href, document.referrer, history.length, opener]')).toEqual([
        site.url(`paid?id=${id}`),
        '',
        1,
        null,
      ]);
      expect(front.calls('/track/paid').map(({ method, url }) => method + url.search)).toEqual([
        `HEAD?id=${id}`,
        `GET?id=${id}`,
      ]);
    }
    parts.push(front.seen.splice(0));

    const [, ...visits] = parts;
    const secrets = visits.map((visit) => secretOf(visit.find(isPage)));
    expect(new Set(secrets.filter(Boolean)).size).toBe(3);

    // Each payment has a connection to itself, and says nothing of the browser's state.
    const all = parts.flat();
    const payments = all.filter(({ url }) => url.pathname.endsWith('/transaction'));
    expect(payments).toHaveLength(3);
    for (const payment of payments) {
      expect(all.filter(({ connection }) => connection === payment.connection)).toEqual([payment]);
      const { cookie, origin, referer, authorization } = payment.headers;
      expect([cookie, origin, referer, authorization, payment.resumed].filter(Boolean)).toEqual([]);
    }

    // Before each article, the gateway is asked to close the last identity's connections. Chromium depends on that.
    for (const [index, visit] of visits.slice(1).entries()) {
      const before = visit.slice(0, visit.findIndex(isPage)).filter(({ method }) => method === 'DELETE');
      expect(before.map(({ headers }) => headers.authorization)).toContain(`AnonPass ${secrets[index]}`);
    }
    const used = visits.flatMap((visit) => connections(visit.filter(isPage)));
    if (browser === 'firefox') expect(new Set(used).size).toBe(used.length);
  });
}
