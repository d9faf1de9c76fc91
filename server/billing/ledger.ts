/**
 * What Stripe has told us. Its events come late, twice and out of order, so each only adds a fact,
 * and a subscription's end is worked out from all the facts so far.
 */
import type { Base } from '../base.ts';
import { cancelVoucher, createVoucher } from '../credits/vouchers.ts';
import { encodeRecord, readRecord } from '../records.ts';
import { SubscriptionRecords } from '../subscriptions/records.ts';
import { DAY_MS, publicFields, statusAt } from '../subscriptions/subscription.ts';
import type { BillingEvents } from './events.ts';

/** Longer than a yearly plan and the time allowed for a dispute. */
const PAYMENT_TTL_MS = 550 * DAY_MS;
const CHECKOUT_TTL_MS = 7 * DAY_MS;

interface Facts {
  /** Until when each invoice, or one-time payment, has paid. */
  readonly paid: Readonly<Record<string, number>>;
  readonly refunded: readonly string[];
  readonly cancelledAt?: number;
  /** That of the code which was bought. A code is replaced because it leaked, and the page may be the leak. */
  readonly salt: string;
}

/** A refund names only its payment. A payment is for a purchase, for credits, or for an invoice of a purchase. */
type Owner = { readonly invoice: string } | { readonly purchase: string } | { readonly credits: number };

/** What a checkout bought. */
interface Checkout {
  readonly purchase: string;
  readonly credits?: number | undefined;
}

const referenceOf = (purchase: string): string => `stripe:${purchase}`;

function paidUntil({ paid, refunded }: Facts, which: 'kept' | 'refunded'): number {
  const payments = Object.entries(paid).filter(([id]) => refunded.includes(id) === (which === 'refunded'));
  return Math.max(0, ...payments.map(([, untilMs]) => untilMs));
}

const lastWasRefunded = (facts: Facts): boolean => paidUntil(facts, 'refunded') > paidUntil(facts, 'kept');

/** A purchase is the id of a Stripe subscription, or of a one-time payment. */
export class Ledger {
  readonly #base: Base;
  readonly #records: SubscriptionRecords;
  readonly #events: BillingEvents;

  constructor(base: Base, events: BillingEvents) {
    this.#base = base;
    this.#records = new SubscriptionRecords(base);
    this.#events = events;
  }

  async paid(purchase: string, payment: string, untilMs: number): Promise<void> {
    await this.belongsTo(payment, { purchase });
    await this.#add(purchase, (facts) => ({ ...facts, paid: { [payment]: untilMs, ...facts.paid } }));
  }

  async cancelled(purchase: string, atMs: number): Promise<void> {
    await this.#add(purchase, (facts) => ({ ...facts, cancelledAt: atMs }));
  }

  /** This and `refunded` each write before they read, so whichever comes second finds the other, even in a race. */
  async belongsTo(payment: string, owner: Owner): Promise<void> {
    await this.#put('owner', payment, owner, PAYMENT_TTL_MS);
    if (await this.#get('refund', payment)) await this.refunded(payment);
  }

  async refunded(payment: string): Promise<void> {
    await this.#put('refund', payment, {}, PAYMENT_TTL_MS);
    const owner = await this.#get<Owner>('owner', payment);
    if (!owner) return;
    if ('invoice' in owner) return this.refunded(owner.invoice);
    if ('credits' in owner)
      return void (await cancelVoucher(this.#base, await this.#voucher(payment, owner.credits)));
    await this.#add(owner.purchase, (facts) => ({
      ...facts,
      refunded: [...new Set([...facts.refunded, payment])],
    }));
  }

  /** A checkout's id is enough to fetch its code, so the store has ids only under these names. */
  nameOf(id: string): string {
    return this.#base.vault.name('stripe', id);
  }

  checkedOut(session: string, checkout: Checkout): Promise<void> {
    return this.#put('checkout', session, checkout, CHECKOUT_TTL_MS);
  }

  /** What a checkout bought, once a payment for it is known. */
  async bought(
    session: string,
  ): Promise<{ code: string } | { voucher: string } | 'ended' | 'replaced' | undefined> {
    const checkout = await this.#get<Checkout>('checkout', session);
    if (!checkout) return undefined;
    const { purchase, credits } = checkout;
    if (credits)
      return (await this.#get('refund', purchase))
        ? 'ended'
        : { voucher: await this.#voucher(purchase, credits) };
    const record = await this.#records.byId(this.#records.idFor(referenceOf(purchase)));
    if (!record?.billing || Object.keys((record.billing as Facts).paid).length === 0) return undefined;
    if ((record.billing as Facts).salt !== record.salt) return 'replaced';
    return statusAt(record, this.#base.clock()) === 'active'
      ? { code: this.#records.codeOf(record) }
      : 'ended';
  }

  /** Always the same voucher for one payment. */
  #voucher(payment: string, credits: number): Promise<string> {
    return createVoucher(this.#base, credits, referenceOf(payment));
  }

  async #add(purchase: string, add: (facts: Facts) => Facts): Promise<void> {
    const reference = referenceOf(purchase);
    const id = this.#records.idFor(reference);
    const record = await this.#records.edit(id, (before = this.#records.blank(id, reference)) => {
      const billing = add(
        (before.billing as Facts | undefined) ?? { paid: {}, refunded: [], salt: before.salt },
      );
      return { ...before, billing, until: this.#endOf(billing, purchase) };
    });
    const facts = record.billing as Facts;
    const nowMs = this.#base.clock();
    if (statusAt(record, nowMs) !== 'active' && lastWasRefunded(facts))
      await this.#events.refunded?.(publicFields(record));
    else if (statusAt(record, nowMs) === 'active' && facts.refunded.length > 0)
      await this.#events.paidAgain?.(publicFields(record));
  }

  /** Grace is for a renewal that is on its way. */
  #endOf(facts: Facts, purchase: string): number {
    const paidMs = paidUntil(facts, 'kept');
    const renews = paidMs > 0 && !(purchase in facts.paid) && !lastWasRefunded(facts);
    const graceMs = renews ? (this.#base.settings.stripe?.graceDays ?? 0) * DAY_MS : 0;
    return Math.min(paidMs + graceMs, facts.cancelledAt ?? Infinity);
  }

  #key(kind: string, id: string): string {
    return `server:stripe:${kind}:${this.nameOf(id)}`;
  }

  async #put(kind: string, id: string, value: object, ttlMs: number): Promise<void> {
    await this.#base.store.commit({
      put: [{ key: this.#key(kind, id), value: encodeRecord(value), ttlMs }],
      durable: true,
    });
  }

  #get<T extends object>(kind: string, id: string): Promise<T | undefined> {
    return readRecord(this.#base.store, this.#key(kind, id));
  }
}
