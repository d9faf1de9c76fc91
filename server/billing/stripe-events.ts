/** The Stripe events that matter, read for only the fields that we use. Stripe moved some of them in 2025; both shapes work. */
import * as z from 'zod';
import { AnonPassError } from '../../protocol/errors.ts';
import { MAX_AMOUNT } from '../credits/settings.ts';
import { DAY_MS } from '../subscriptions/subscription.ts';
import type { Ledger } from './ledger.ts';
import type { StripeSettings } from './settings.ts';

const Id = z.string().min(1).max(255);
const Milliseconds = z.int().transform((seconds) => seconds * 1000);
const Event = z.object({ type: z.string(), created: Milliseconds, data: z.object({ object: z.unknown() }) });

const count = (most: number): z.ZodOptional<z.ZodType<number>> =>
  z.coerce.number().int().min(1).max(most).optional();

const Checkout = z.object({
  id: Id,
  payment_status: z.string(),
  subscription: Id.nullish(),
  payment_intent: Id.nullish(),
  metadata: z
    .object({ anonpass_days: count(36_600), anonpass_credits: count(MAX_AMOUNT) })
    .refine((sold) => !sold.anonpass_days || !sold.anonpass_credits)
    .nullish(),
});
const Line = z.object({
  amount: z.number().default(0),
  period: z.object({ end: Milliseconds }),
  pricing: z.object({ price_details: z.object({ product: Id }).nullish() }).nullish(),
  price: z.object({ product: Id }).nullish(),
});
const Invoice = z.object({
  id: Id,
  lines: z.object({ data: z.array(Line) }),
  parent: z.object({ subscription_details: z.object({ subscription: Id }).nullish() }).nullish(),
  subscription: Id.nullish(),
  payment_intent: Id.nullish(),
});
const InvoicePayment = z.object({ invoice: Id, payment: z.object({ payment_intent: Id.nullish() }) });
const Deleted = z.object({ id: Id, ended_at: Milliseconds.nullish() });
const Charge = z.object({ refunded: z.boolean(), payment_intent: Id.nullish() });
const Dispute = z.object({ status: z.string(), payment_intent: Id.nullish() });

function read<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new AnonPassError(
    'malformed',
    `The event cannot be read at ${result.error.issues[0]?.path.join('.')}.`,
  );
}

async function checkedOut(ledger: Ledger, session: z.infer<typeof Checkout>, atMs: number): Promise<void> {
  if (session.subscription) return ledger.checkedOut(session.id, { purchase: session.subscription });
  const { anonpass_days: days, anonpass_credits: credits } = session.metadata ?? {};
  if ((!days && !credits) || session.payment_status === 'unpaid') return;
  // A discount of 100% leaves no payment.
  const payment = session.payment_intent ?? `free_${ledger.nameOf(session.id)}`;
  if (credits) await ledger.belongsTo(payment, { credits });
  if (days) await ledger.paid(payment, payment, atMs + days * DAY_MS);
  await ledger.checkedOut(session.id, { purchase: payment, credits });
}

async function invoicePaid(
  ledger: Ledger,
  invoice: z.infer<typeof Invoice>,
  { products }: StripeSettings,
): Promise<void> {
  const purchase = invoice.parent?.subscription_details?.subscription ?? invoice.subscription;
  const isOurs = (line: z.infer<typeof Line>): boolean =>
    products?.includes(line.pricing?.price_details?.product ?? line.price?.product ?? '') ?? true;
  // A negative line gives time back, as after a change from a yearly plan to a monthly one.
  const ends = invoice.lines.data
    .filter((line) => line.amount >= 0 && isOurs(line))
    .map((line) => line.period.end);
  if (!purchase || ends.length === 0) return;
  if (invoice.payment_intent) await ledger.belongsTo(invoice.payment_intent, { invoice: invoice.id });
  await ledger.paid(purchase, invoice.id, Math.max(...ends));
}

/** Ignores events of other types. Throws `malformed` for one that it should understand and cannot. */
export async function applyEvent(ledger: Ledger, json: unknown, settings: StripeSettings): Promise<void> {
  const { type, created, data } = read(Event, json);
  if (type === 'checkout.session.completed' || type === 'checkout.session.async_payment_succeeded') {
    await checkedOut(ledger, read(Checkout, data.object), created);
  } else if (type === 'invoice.paid') {
    await invoicePaid(ledger, read(Invoice, data.object), settings);
  } else if (type === 'invoice_payment.paid') {
    const { invoice, payment } = read(InvoicePayment, data.object);
    if (payment.payment_intent) await ledger.belongsTo(payment.payment_intent, { invoice });
  } else if (type === 'customer.subscription.deleted') {
    const { id, ended_at } = read(Deleted, data.object);
    await ledger.cancelled(id, ended_at ?? created);
  } else if (type === 'charge.refunded') {
    const { refunded: inFull, payment_intent } = read(Charge, data.object);
    if (inFull && payment_intent) await ledger.refunded(payment_intent);
  } else if (type === 'charge.dispute.closed') {
    const { status, payment_intent } = read(Dispute, data.object);
    if (status === 'lost' && payment_intent) await ledger.refunded(payment_intent);
  }
}
