/** Selling through Stripe: its webhook, and the page that Checkout sends the buyer to. No call goes to Stripe. */
import type { FastifyInstance } from 'fastify';
import Stripe from 'stripe';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Base } from '../base.ts';
import { call } from '../http.ts';
import type { BillingEvents } from './events.ts';
import { Ledger } from './ledger.ts';
import { codePage, notice, sendPage, voucherPage } from './pages.ts';
import type { StripeSettings } from './settings.ts';
import { applyEvent } from './stripe-events.ts';

const MAX_EVENT_BYTES = 1024 * 1024;

const WAITING = notice(
  202,
  'Waiting for your payment',
  'This page reloads until Stripe confirms it, which usually takes seconds. A bank transfer can take days, so keep the address. It works for a week after the payment.',
);
const ENDED = notice(410, 'This purchase has ended', 'It ran out, was cancelled or was refunded.');
const REPLACED = notice(410, 'This code has been replaced', 'Ask the service for the new one.');

export async function addStripe(
  app: FastifyInstance,
  base: Base,
  stripe: StripeSettings,
  events: BillingEvents,
): Promise<void> {
  const { settings, clock } = base;
  const ledger = new Ledger(base, events);

  function verified(body: unknown, signature: unknown): unknown {
    try {
      return Stripe.webhooks.constructEvent(
        body as Buffer,
        String(signature),
        stripe.webhookSecret,
        undefined,
        undefined,
        clock(),
      );
    } catch {
      throw new AnonPassError('malformed', "The event's signature is wrong, or more than five minutes old.");
    }
  }

  await app.register(async (raw) => {
    // The signature covers the bytes as they were sent.
    raw.removeAllContentTypeParsers();
    raw.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, done) => done(null, body));
    raw.post('/anonpass/v1/stripe/webhook', call('stripe', MAX_EVENT_BYTES), async (request) => {
      await applyEvent(ledger, verified(request.body, request.headers['stripe-signature']), stripe);
      return { now: clock() };
    });
  });

  app.get<{ Querystring: { session_id?: unknown } }>('/anonpass/v1/stripe/thanks', async (request, reply) => {
    const bought = await ledger.bought(String(request.query.session_id));
    if (!bought) return sendPage(reply.header('refresh', 3), settings, WAITING);
    if (bought === 'ended') return sendPage(reply, settings, ENDED);
    if (bought === 'replaced') return sendPage(reply, settings, REPLACED);
    return sendPage(
      reply,
      settings,
      'code' in bought ? codePage(settings.origin, bought.code) : voucherPage(bought.voucher),
    );
  });
}
