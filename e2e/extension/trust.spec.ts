import { expect } from '@playwright/test';
import { PAGES } from '../../extension/addresses.ts';
import { PATHS } from '../../protocol/http.ts';
import { BROWSERS, NAMES, test } from './support/fixtures.ts';
import { SOON } from './support/reader.ts';

const ALARM = 'This service may be trying to single you out';

for (const browser of BROWSERS) {
  test(`${NAMES[browser]} stops when the server hands the reader a key of their own`, async ({
    visitor,
    press,
    otherPress,
  }) => {
    const { front, server, news } = press;
    const special = await otherPress({});
    const { keys } = await special.descriptor();
    const own = { ...(await press.descriptor()), keys };
    front.tamper = (seen, pass) => {
      if (seen.url.origin !== server) return pass();
      if (seen.url.pathname === PATHS.register)
        return special.front.pass({ ...seen, url: new URL(special.server + PATHS.register) });
      return seen.url.pathname === PATHS.descriptor
        ? { body: JSON.stringify({ ...own, now: Date.now() }) }
        : pass();
    };
    const reader = await visitor(browser);
    const { fingerprint } = await reader.subscribe(server, await special.newCode());
    await reader.read(reader.driver.url(PAGES.options), fingerprint);

    await reader.open(`${news}/story`);
    await reader.held(ALARM);
    expect([...front.calls(PATHS.login), ...front.calls('/story')]).toEqual([]);
  });
}

test("a mirror that disagrees stops the login, though the operator's copies agree", async ({
  subscriber,
  press,
}) => {
  const { front, server, news } = press;
  const mirror = `${front.origin('mirror.elsewhere.example')}/copy.json`;
  const copy = { ...(await press.descriptor()), keys: [] };
  front.tamper = (seen, pass) => (seen.url.href === mirror ? { body: JSON.stringify(copy) } : pass());
  const reader = await subscriber('chrome');
  await reader.driver.grant(['https://mirror.elsewhere.example/*']);
  await reader.send('configure', { server, settings: { mirrors: [mirror] } });
  await reader.open(`${news}/story`);
  await reader.held(ALARM);
  expect(front.calls(PATHS.login)).toEqual([]);
});

test('the next credential is fetched apart from the session, and an ended subscription says so', async ({
  visitor,
  otherPress,
}) => {
  test.slow();
  const press = await otherPress({ epochSeconds: 4, period: 12, maxEpochs: 3 });
  const { front, server, news, subscriptions } = press;
  const { code, subscription } = await subscriptions.create();
  const reader = await visitor('chrome');
  await reader.subscribe(server, code);
  await reader.read(`${news}/story`);
  const registered = front.calls(PATHS.register).length;
  await expect
    .poll(() => front.calls(PATHS.register).length, { ...SOON, timeout: 90_000 })
    .toBeGreaterThan(registered);
  await subscriptions.end(subscription.id);

  const identified = front.calls(PATHS.register).map(({ connection }) => connection);
  const anonymous = front.seen.filter(({ url }) => /login|reup|session|story/.test(url.pathname));
  expect(anonymous.filter(({ connection }) => identified.includes(connection))).toEqual([]);

  await expect.poll(async () => (await reader.service()).endsAt < Date.now(), { timeout: 90_000 }).toBe(true);
  await reader.open(`${news}/late`);
  await reader.held('Your subscription has ended');
});
