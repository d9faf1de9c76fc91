import { expect } from '@playwright/test';
import { PATHS } from '../../protocol/http.ts';
import { BROWSERS, NAMES, test } from './support/fixtures.ts';
import { STORY } from './support/press.ts';
import { secretOf, SOON } from './support/reader.ts';

for (const browser of BROWSERS) {
  test.describe(NAMES[browser], () => {
    test('an idle session ends, and its page waits for a click once another begins', async ({
      subscriber,
      press,
    }) => {
      const { front, news, server } = press;
      const reader = await subscriber(browser);
      const configure = (identity: any) => reader.send('configure', { server, settings: { identity } });
      await reader.read(`${news}/old`);
      await configure({ change: 'idle', minutes: 0.02 });
      await expect.poll(() => front.seen.some(({ method }) => method === 'DELETE'), SOON).toBe(true);
      await reader.page(`${news}/old`, STORY);

      await configure({ change: 'idle', minutes: 10 });
      await reader.read(`${news}/new`);
      expect(secretOf(front.calls('/new')[0])).not.toBe(secretOf(front.calls('/old')[0]));
      const parked = await reader.page(`${reader.hold}?parked#${news}/old`, 'Open it anyway');
      expect(front.calls('/old')).toHaveLength(1);
      await reader.click(parked, 'Open it anyway');
      await reader.page(`${news}/old`, STORY);
    });

    test('with an identity for each page, a reload keeps it and a background tab waits', async ({
      subscriber,
      press,
    }) => {
      const { front, news, server } = press;
      const reader = await subscriber(browser);
      await reader.send('configure', { server, settings: { identity: { change: 'page' } } });
      const page = await reader.read(`${news}/one`);
      await page.evaluate('void setTimeout(() => location.reload())');
      await expect.poll(() => front.calls('/one').length, SOON).toBe(2);
      await reader.page(`${news}/one`, STORY);
      await reader.open(`${news}/two`, false);
      const waiting = await reader.held('Open it anyway');
      expect(front.calls(PATHS.login)).toHaveLength(1);

      await reader.click(waiting, 'Open it anyway');
      await reader.page(`${news}/two`, STORY);
      const secrets = [...front.calls('/one'), ...front.calls('/two')].map(secretOf);
      expect(secrets.map((secret) => secret === secrets[0])).toEqual([true, true, false]);
      expect(await reader.tabs(`${news}/one`)).toEqual([]);
    });

    test('with no seat free, the hold page counts down and goes on', async ({ subscriber, otherPress }) => {
      test.slow();
      const press = await otherPress({ seats: 1, epochSeconds: 8 });
      const { front, news, server } = press;
      const reader = await subscriber(browser, press);
      await reader.read(`${news}/story`);
      // A re-up takes the next epoch, so at least a whole epoch is left to wait.
      const reups = front.calls(PATHS.reup).length;
      await expect.poll(() => front.calls(PATHS.reup).length, SOON).toBeGreaterThan(reups);
      await reader.send('newIdentity', { server });
      front.seen = [];
      await reader.held(/\d:\d\d|\d+ ?s/);
      await reader.page(`${news}/`, STORY);
      const proofs = front.seen.map(({ url }) => url.pathname).filter((path) => /login|reup/.test(path));
      expect(proofs[0]).toBe(PATHS.login);
    });
  });
}
