import { expect } from '@playwright/test';
import { PAGES } from '../../extension/addresses.ts';
import { PATHS } from '../../protocol/http.ts';
import { BROWSERS, NAMES, test } from './support/fixtures.ts';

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
