import { expect } from '@playwright/test';
import { BROWSERS, NAMES, test } from './support/fixtures.ts';
import { STORY } from './support/press.ts';
import { secretOf, SOON } from './support/reader.ts';

for (const browser of BROWSERS) {
  test.describe(NAMES[browser], () => {
    test('a deep link is held until the login, and read on through re-ups', async ({
      subscriber,
      brisk: press,
    }) => {
      const { front, news, paper, server } = press;
      const reader = await subscriber(browser, press);
      const link = `${news}/a%20b/story?x=1&y=%2F#part-2`;
      const page = await reader.read(link);
      expect(await page.evaluate('[location.href, document.referrer, document.cookie]')).toEqual([
        link,
        '',
        '',
      ]);
      expect(secretOf(front.calls('/story')[0])).toEqual(expect.any(String));

      await expect.poll(() => front.calls('/reup').length, SOON).toBeGreaterThanOrEqual(2);
      await reader.read(`${paper}/story`);
      expect(new Set(front.calls('/story').map(secretOf)).size).toBe(1);
      expect((await reader.service()).session).toMatchObject({ state: 'active', pages: 2 });

      const [{ id: tabId }] = (await reader.tabs(paper)) as [{ id: number }];
      expect(await reader.send('tab', { tabId })).toMatchObject({ kind: 'service', anonymous: true });
      await expect.poll(() => reader.api('action.getBadgeText', { tabId }), SOON).toBe('on');

      await reader.send('newIdentity', { server });
      await reader.page(`${paper}/`, STORY);
      expect((await reader.tabs('https:')).map(({ url }) => url)).toEqual([`${paper}/`]);
      expect(secretOf(front.calls('/').at(-1))).not.toBe(secretOf(front.calls('/story')[0]));

      await reader.closeTabs();
      await expect.poll(async () => (await reader.service()).session.state, SOON).toBe('none');
      const reups = front.calls('/reup').length;
      const leftovers = browser === 'chrome' ? 'cookies.getAll' : 'contextualIdentities.query';
      await expect
        .poll(async () => JSON.stringify(await reader.api(leftovers, {})))
        .not.toMatch(/anon-?pass|press/i);
      expect(await reader.tabs(reader.driver.url('channel'))).toEqual([]);
      expect(front.calls('/reup')).toHaveLength(reups);
    });
  });
}
