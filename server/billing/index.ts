/** The ways to get a code other than from the operator's hand. */
import type { FastifyInstance } from 'fastify';
import { LINK_PATH } from '../../protocol/codes.ts';
import type { Base } from '../base.ts';
import type { BillingEvents } from './events.ts';
import { LINK_PAGE, sendPage } from './pages.ts';

export async function addBilling(app: FastifyInstance, base: Base, events: BillingEvents): Promise<void> {
  const { settings } = base;
  app.get(LINK_PATH, (_request, reply) => sendPage(reply, settings, LINK_PAGE));
  // Their libraries are large, and most services need neither.
  if (settings.oidc) (await import('./oidc.ts')).addOidc(app, base, settings.oidc);
  if (settings.stripe) await (await import('./stripe.ts')).addStripe(app, base, settings.stripe, events);
}
