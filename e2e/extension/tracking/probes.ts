/** Two visits to the tracking site, with `between` in between. Each probe says which vectors linked them. */
import { expect } from '@playwright/test';
import type { Press } from '../support/press.ts';
import { SOON, type Reader } from '../support/reader.ts';
import { TrackingSite } from './site.ts';

export type Links = Record<string, boolean>;

/** Gives a moment to something that may rightly never happen. The control run shows that it is long enough. */
async function happens(condition: () => boolean, ms: number): Promise<boolean> {
  return expect
    .poll(condition, { ...SOON, timeout: ms })
    .toBe(true)
    .then(
      () => true,
      () => false,
    );
}

export async function probeSite(
  reader: Reader,
  { front }: Press,
  between: () => Promise<void>,
): Promise<Links> {
  const site = new TrackingSite(front);
  const { origins } = site;
  const go = (url: string) => `void setTimeout(() => (location.href = '${url}'))`;
  const bounce = async () => {
    await reader.open(site.url('bounce'));
    const page = await reader.page(site.url('plain?mark='), `Plain ${site.visit}`);
    return page.url;
  };

  // The first visit leaves its marks, one tab open, and two tabs that have moved on to another site.
  await reader.read(site.url('page?open'), 'Tracked first');
  await bounce();
  for (const [name, shown] of [
    ['page', 'Tracked first'],
    ['sleeper', 'Shown first'],
  ] as const) {
    const page = await reader.read(site.url(`${name}?left`), shown);
    await page.evaluate(go(`${origins.thirdParty}/track/plain?after-${name}`));
    await reader.page(`${origins.thirdParty}/track/plain?after-${name}`, 'Plain');
  }
  await reader.read(site.url('icon-page'), 'Icon first');
  await expect.poll(() => front.calls('/track/icon').length, SOON).toBeGreaterThan(0);
  const earlier = front.seen.splice(0).filter(({ url }) => url.pathname.startsWith('/track/'));

  await between();
  site.visit = 'second';

  // The second visit comes by the Back button, in tabs that the first one used.
  const back = async (name: string, shown: RegExp) => {
    const away = await reader.page(`${origins.thirdParty}/track/plain?after-${name}`, 'Plain');
    await away.evaluate('void setTimeout(() => history.back())');
    return (await reader.page(site.url(`${name}?left`), shown)).evaluate('window.found');
  };
  const found: Record<string, string | null> = await back('page', /Tracked second/);
  const sleeper = await back('sleeper', /Shown (again|second)/);
  await reader.read(site.url('icon-page'), 'Icon second');
  const bounced = await bounce();
  const iconAsked = await happens(() => front.calls('/track/icon').length > 0, 3000);
  const pages = front.seen.filter(({ url }) => url.href.startsWith(site.url('')));

  return {
    ...Object.fromEntries(Object.entries(found).map(([vector, mark]) => [vector, mark === 'first'])),
    'back-forward cache': sleeper.memory === 'first',
    favicon: !iconAsked,
    'bounce through a third party': bounced.endsWith('=first'),
    'connection to a dishonest gateway': pages.some(({ connection }) =>
      earlier.some((seen) => seen.connection === connection),
    ),
  };
}
