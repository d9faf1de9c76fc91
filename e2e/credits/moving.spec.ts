import { readFileSync } from 'node:fs';
import { expect } from '@playwright/test';
import { PAGES } from '../../extension/addresses.ts';
import { STORY } from '../extension/support/press.ts';
import { buy, expectBalance, test } from './testing/shop.ts';

const PASSPHRASE = 'seven wet herrings';

test('a wallet moves to another browser, and a copy of it is refused', async ({
  subscriber,
  visitor,
  shop,
}) => {
  const { news, server } = shop;
  const first = await subscriber('chrome', shop);
  await shop.topUp(first, 3);
  const options = await first.driver.profile!.context.newPage();
  await options.goto(first.driver.url(PAGES.options));
  const unfold = async (title: string) => {
    const panel = options.locator('details').filter({ has: options.getByText(title, { exact: true }) });
    await panel.locator('summary').click();
    return panel;
  };

  const leaving = await unfold('Move the wallet to another device');
  for (const input of await leaving.locator('input').all()) await input.fill(PASSPHRASE);
  const download = options.waitForEvent('download');
  await leaving.getByRole('button', { name: 'Move the wallet out' }).click();
  const file = await (await download).path();
  await first.open(`${news}/paid/early`);
  await first.held('Your wallet is on another device');

  const second = await visitor('firefox');
  await second.driver.grant((await first.service()).patterns);
  expect(
    await second.send('moveWalletIn', { text: readFileSync(file, 'utf8'), passphrase: PASSPHRASE }),
  ).toBe(server);
  await buy(second, `${news}/paid/tides`);
  await second.page(`${news}/paid/tides`, STORY);
  await expectBalance(second, 2);

  await options.bringToFront();
  const arriving = await unfold('Take in a wallet');
  await arriving.getByLabel('Moved wallet').setInputFiles(file);
  await arriving.getByLabel('Passphrase of the wallet').fill(PASSPHRASE);
  await arriving.getByRole('button', { name: 'Take it in' }).click();
  await expect(arriving.getByText('is now on this device')).toBeVisible();
  await buy(first, `${news}/paid/mills`);
  await first.page(`${first.hold}#${news}/paid/mills`, 'This copy of the wallet is out of date');
  expect(shop.front.calls('/mills').map(({ method }) => method)).toEqual(['HEAD']);
});
