/** The extension's test service, with articles for sale on its news site. */
import { expect } from '@playwright/test';
import { openBase } from '../../../server/base.ts';
import { createVoucher } from '../../../server/credits/vouchers.ts';
import { test as base } from '../../extension/support/fixtures.ts';
import type { Press } from '../../extension/support/press.ts';
import type { Reader } from '../../extension/support/reader.ts';

const PRICES = [
  { path: '/paid', credits: 1 },
  { path: '/dear', credits: 2 },
  { path: '/track/paid', credits: 1, parameters: ['id'] },
];

export interface Shop extends Press {
  voucher(amount: number): Promise<string>;
  topUp(reader: Reader, amount: number): Promise<void>;
  /** How many payments for articles the server has been sent. */
  payments(): number;
}

export const test = base.extend<{ shop: Shop }>({
  async shop({ otherPress }, use) {
    const press = await otherPress({ credits: { openingBalance: 0 } }, { prices: PRICES });
    const voucher = async (amount: number) => createVoucher(await openBase(press.service), amount);
    await use({
      ...press,
      voucher,
      topUp: async (reader, amount) =>
        void (await reader.send('topUp', { server: press.server, voucher: await voucher(amount) })),
      payments: () =>
        new Set(press.front.calls('/transaction').flatMap(({ body }) => (/article/.test(body) ? body : [])))
          .size,
    });
  },
});

/** Opens `url`, and agrees to its price. */
export async function buy(reader: Reader, url: string, price = '1 credit'): Promise<void> {
  await reader.open(url);
  await reader.click(await reader.page(`${reader.hold}#${url}`, `costs ${price}`), `Buy for ${price}`);
}

export async function expectBalance(reader: Reader, balance: number): Promise<void> {
  await expect.poll(async () => (await reader.service()).wallet?.balance).toBe(balance);
}
