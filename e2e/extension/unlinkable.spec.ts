/** Every vector has to link in a control run. With the extension, each has to do as docs/threat-model.md says. */
import { expect } from '@playwright/test';
import { PATHS } from '../../protocol/http.ts';
import { BROWSERS, NAMES, test } from './support/fixtures.ts';
import { STORY } from './support/press.ts';
import { secretOf, SOON } from './support/reader.ts';
import { callPlainly, linksBetweenCalls } from './tracking/calls.ts';
import { probeLinks, probeStorage } from './tracking/probes.ts';
import { allLinking, documentedLinks } from './tracking/table.ts';

for (const browser of BROWSERS) {
  test.describe(NAMES[browser], { tag: '@unlinkable' }, () => {
    test('what a site stores does not outlast a new identity', async ({ visitor, subscriber, press }) => {
      test.slow();
      const documented = documentedLinks('Across a new identity', browser);
      const reader = await visitor(browser);
      expect
        .soft(await probeStorage(reader, press, allLinking(documented), () => {}))
        .toEqual(allLinking(documented));
      await reader.forgetAll();

      await subscriber(browser);
      const renew = async () => {
        await reader.send('newIdentity', { server: press.server });
        await reader.page(`${press.news}/`, STORY);
      };
      expect(await probeStorage(reader, press, documented, renew)).toEqual(documented);
    });

    test('a link leads to a new identity when each page has its own', async ({
      visitor,
      subscriber,
      press,
    }) => {
      const documented = documentedLinks('From one page to the next', browser);
      const reader = await visitor(browser);
      expect.soft(await probeLinks(reader, press, allLinking(documented))).toEqual(allLinking(documented));
      await reader.forgetAll();

      await subscriber(browser);
      await reader.send('configure', { server: press.server, settings: { identity: { change: 'page' } } });
      expect(await probeLinks(reader, press, documented)).toEqual(documented);
      expect(press.front.calls(PATHS.login)).toHaveLength(1);
    });

    test('no login can be tied to the registration or to another', async ({ visitor, subscriber, press }) => {
      const { front, server, news } = press;
      const documented = documentedLinks('From registration to login', browser);
      const reader = await visitor(browser);
      await callPlainly(reader, press);
      expect.soft(linksBetweenCalls(front)).toEqual(allLinking(documented));

      front.seen = [];
      await subscriber(browser);
      await reader.read(`${news}/`);
      await reader.send('newIdentity', { server });
      await expect.poll(() => new Set(front.calls('/').map(secretOf)).size, SOON).toBe(2);
      expect(front.calls(PATHS.login)).toHaveLength(2);
      expect(linksBetweenCalls(front)).toEqual(documented);

      const toServer = front.seen.filter(({ url }) => url.origin === server);
      expect(
        toServer
          .filter(({ headers }) => headers.cookie ?? headers.authorization)
          .map(({ url }) => url.pathname),
      ).toEqual([PATHS.register]);
    });
  });
}
