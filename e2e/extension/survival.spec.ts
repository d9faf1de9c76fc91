import { expect } from '@playwright/test';
import { PATHS } from '../../protocol/http.ts';
import { BROWSERS, NAMES, test } from './support/fixtures.ts';
import { STORY } from './support/press.ts';
import { secretOf, SOON } from './support/reader.ts';

for (const browser of BROWSERS) {
  test.describe(NAMES[browser], () => {
    test('twenty tabs at once make one login', async ({ subscriber, press }) => {
      test.slow();
      const reader = await subscriber(browser);
      const urls = Array.from({ length: 20 }, (_, index) => `${press.news}/${index}/story`);
      await reader.driver.inExtension(
        `Promise.all(${JSON.stringify(urls)}.map((url) => chrome.tabs.create({ url, active: false })))`,
      );
      const read = () => new Set(press.front.calls('/story').map(({ url }) => url.href)).size;
      await expect.poll(read, { timeout: 300_000 }).toBe(20);
      expect(new Set(press.front.calls('/story').map(secretOf)).size).toBe(1);
      expect(press.front.calls(PATHS.login)).toHaveLength(1);
    });

    test('the first reply to every call is lost', async ({ subscriber, brisk: press }) => {
      const lost = new Set<string>();
      press.front.tamper = async ({ method, url }, pass) => {
        const answer = await pass();
        const call = `${method} ${url.host}${url.pathname}`;
        if (!url.pathname.includes('anonpass') || lost.has(call)) return answer;
        lost.add(call);
        return 'lost';
      };
      const reader = await subscriber(browser, press);
      await reader.read(`${press.news}/before`);
      const tickets = press.front.calls(PATHS.session).length;
      await expect.poll(() => press.front.calls(PATHS.session).length, SOON).toBeGreaterThan(tickets + 1);
      await reader.read(`${press.news}/after`);
      expect(secretOf(press.front.calls('/after')[0])).toBe(secretOf(press.front.calls('/before')[0]));
      await reader.send('newIdentity', { server: press.server });
      await reader.page(`${press.news}/`, STORY);
      expect(lost.size).toBe(8);
    });

    test('a gateway that refuses every page is tried three times', async ({ subscriber, press }) => {
      const { front, news } = press;
      front.tamper = (seen, pass) =>
        seen.url.pathname === '/story'
          ? {
              status: 401,
              headers: { 'www-authenticate': 'AnonPass', 'content-type': 'text/plain' },
              body: 'No.',
            }
          : pass();
      const reader = await subscriber(browser);
      await reader.open(`${news}/story`);
      const message = await reader.held('The site does not accept your pass');
      expect(front.calls('/story')).toHaveLength(3);

      front.tamper = undefined;
      await reader.click(message, 'Try again');
      await reader.page(`${news}/story`, STORY);
    });

    test('a session that lapsed while the service was out of reach gives way to a new one', async ({
      subscriber,
      brisk: press,
    }) => {
      const { front, news } = press;
      const reader = await subscriber(browser, press);
      const page = await reader.read(`${news}/before`);
      await page.evaluate(`localStorage.mark = 'first'`);
      front.tamper = () => 'lost';
      await expect
        .poll(async () => (await reader.service()).session.state, { timeout: 90_000 })
        .not.toBe('active');

      front.tamper = undefined;
      await reader.follow(page, `${news}/after`);
      expect(await (await reader.page(`${news}/after`, STORY)).evaluate('localStorage.length')).toBe(0);
      expect(secretOf(front.calls('/after').at(-1))).not.toBe(secretOf(front.calls('/before')[0]));
    });
  });
}
