import { expect } from '@playwright/test';
import { LANGUAGE } from './support/drivers.ts';
import { BROWSERS, NAMES, test } from './support/fixtures.ts';
import { STORY } from './support/press.ts';
import { secretOf } from './support/reader.ts';
import { TrackingSite } from './tracking/site.ts';

const TELLING = /^(dnt|sec-gpc|sec-ch-.*|device-memory)$/;

for (const browser of BROWSERS) {
  test.describe(NAMES[browser], { tag: '@unlinkable' }, () => {
    test('request headers are the same for every reader', async ({ visitor, subscriber, press }) => {
      const { front } = press;
      const site = new TrackingSite(front);
      const reader = await visitor(browser);
      const visit = async (name: string) => {
        await (await reader.read(site.url(name), 'Plain')).evaluate(`fetch('echo').then(({ ok }) => ok)`);
        const seen = front.seen.splice(0).map(({ headers }) => headers);
        return {
          languages: [...new Set(seen.map((headers) => headers['accept-language']))],
          agents: [...new Set(seen.map((headers) => headers['user-agent']))],
          telling: seen.flatMap(Object.keys).filter((name) => TELLING.test(name)),
        };
      };
      const common = [expect.stringMatching(/^Mozilla\/5.0 \(Windows NT 10.0; Win64; x64/)];

      const control = await visit('plain?control');
      expect(control.languages).toContain(LANGUAGE);
      expect(control.telling).not.toEqual([]);

      await subscriber(browser);
      expect(await visit('plain?even')).toEqual({
        languages: ['en-US,en;q=0.9'],
        agents: common,
        telling: [],
      });
    });

    test('a page can neither reach the extension nor read the secret', async ({ subscriber, press }) => {
      const reader = await subscriber(browser);
      const page = await reader.read(`${press.paper}/story`);
      expect(secretOf(press.front.calls('/story')[0])).toHaveLength(43);
      expect(await page.evaluate('document.cookie')).toBe('');
      expect(await page.evaluate('typeof (window.browser ?? window.chrome)?.runtime')).toBe('undefined');

      // Any site can send a tab to the hold page, with any address.
      await reader.open(`${reader.hold}#${press.front.origin('www.elsewhere.example')}/outside`);
      const hold = await reader.held('You have no subscription for this site');
      const backup = { type: 'exportBackup', request: { passphrase: 'long enough' } };
      expect(await hold.evaluate(`chrome.runtime.sendMessage(${JSON.stringify(backup)})`)).toMatchObject({
        ok: false,
      });
      expect(press.front.calls('/outside')).toEqual([]);
    });

    test("the reader's own cookies stay out of a session, and are kept", async ({
      visitor,
      subscriber,
      press,
    }) => {
      const { front, paper, server } = press;
      const shop = `${front.origin('shop.paper.example')}/track/plain`;
      const own = ['host=mine', 'parent=mine; Domain=paper.example'];
      void new TrackingSite(front);
      const reader = await visitor(browser);
      const cookiesAt = async (url: string, set: string[] = []) => {
        const page = await reader.read(url, 'Plain');
        for (const cookie of set) await page.evaluate(`document.cookie = '${cookie}; Path=/; Max-Age=3600'`);
        return (await page.evaluate('document.cookie')).split('; ').sort();
      };
      await cookiesAt(`${paper}/track/plain`, own);
      await cookiesAt(shop, ['basket=mine']);
      await reader.closeTabs();

      const { sharedCookies } = await (await subscriber(browser)).service();
      await reader.open(`${paper}/story`);
      if (browser === 'chrome') {
        const warning = await reader.held(/already knows your browser[^]*paper\.example/);
        expect(front.calls('/login')).toEqual([]);
        await reader.driver.grant(sharedCookies!.patterns);
        await reader.click(warning, 'Continue');
      }
      const story = await reader.page(`${paper}/story`, STORY);
      expect(front.calls('/story').map(({ headers }) => headers.cookie)).toEqual([
        expect.stringMatching(/^anonpass=[^;]+$/),
      ]);
      await story.evaluate(`document.cookie = 'mark=first; Domain=paper.example; Path=/'`);

      await reader.send('forget', { server });
      await reader.closeTabs();
      expect(await cookiesAt(`${paper}/track/plain?after`)).toEqual(['host=mine', 'parent=mine']);
      expect(await cookiesAt(`${shop}?after`)).toEqual(['basket=mine', 'parent=mine']);
    });
  });
}

test(
  'Chromium warns of a cookie that it may not list',
  { tag: '@unlinkable' },
  async ({ subscriber, press }) => {
    const reader = await subscriber('chrome');
    await reader.driver.profile!.context.addCookies([
      { name: 'sso', value: 'mine', domain: '.press.example', path: '/' },
    ]);
    expect(await reader.api('cookies.getAll', {})).toEqual([]);
    await reader.open(`${press.news}/story`);
    await reader.click(await reader.held(/clears[^]*press\.example/), 'Continue');
    await reader.page(`${press.news}/story`, STORY);
    expect(press.front.calls('/story')[0]!.headers.cookie).not.toContain('sso');
  },
);

test(
  "Chromium does not let a duplicated tab bring back a site's mark",
  { tag: '@unlinkable' },
  async ({ subscriber, press }) => {
    const site = new TrackingSite(press.front);
    const away = `${site.origins.thirdParty}/track/plain`;
    const reader = await subscriber('chrome');
    const page = await reader.read(site.url('sleeper'), 'Shown first');
    const [{ id }] = (await reader.tabs(site.url('sleeper'))) as [{ id: number }];
    await reader.follow(page, site.url('plain'));
    await reader.follow(await reader.page(site.url('plain'), 'Plain'), away);
    await reader.page(away, 'Plain');
    await reader.api('tabs.duplicate', id);
    await reader.api('tabs.remove', id);
    await reader.send('newIdentity', { server: press.server });
    site.visit = 'second';

    await (await reader.page(away, 'Plain')).evaluate('void setTimeout(() => history.back())');
    const returned = await reader.page(site.url(''), /(Plain|Shown) second/);
    expect(await returned.evaluate('history.length')).toBe(1);
  },
);
