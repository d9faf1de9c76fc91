/** One-time vouchers. The store has only a keyed hash of each. */
import { randomUUID } from 'node:crypto';
import { readVoucher } from '../../protocol/codes.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Base } from '../base.ts';
import { keepFirst } from '../records.ts';
import { formatCode, makeCode } from '../subscriptions/codes.ts';
import { useOnce } from './ledger.ts';
import { MAX_AMOUNT } from './settings.ts';

type Vaulted = Pick<Base, 'store' | 'vault'>;

function keyOf({ vault }: Vaulted, typed: string): string {
  return `credits:voucher:${vault.name('voucher-hash', JSON.stringify(readVoucher(typed) ?? null))}`;
}

/** The same `reference`, such as a payment's id, gives the same voucher and never revives it. */
export async function createVoucher(
  base: Vaulted,
  amount: number,
  reference: string = randomUUID(),
): Promise<string> {
  if (!Number.isInteger(amount) || amount < 1 || amount > MAX_AMOUNT) {
    throw new AnonPassError(
      'malformed',
      `A voucher is worth a whole number of credits from 1 to ${MAX_AMOUNT}.`,
    );
  }
  const secret = base.vault.hash('voucher', `${amount} ${reference}`);
  const voucher = `${amount}-${formatCode(makeCode(secret.toString('hex', 30), secret))}`;
  await keepFirst(base.store, keyOf(base, voucher), { amount });
  return voucher;
}

/** True if the voucher is worth `amount` and is now used up by the request `usedBy`. */
export async function redeemVoucher(
  base: Vaulted,
  voucher: string,
  amount: number,
  usedBy: string,
): Promise<boolean> {
  return (
    readVoucher(voucher)?.amount === amount &&
    (await useOnce(base.store, keyOf(base, voucher), usedBy)) !== undefined
  );
}

/** False if it is too late, or there is no such voucher. Credits that are in a wallet cannot be taken back. */
export async function cancelVoucher(base: Vaulted, voucher: string): Promise<boolean> {
  return (await useOnce(base.store, keyOf(base, voucher), 'cancelled')) !== undefined;
}
