/** The ways to get a code other than from the operator's hand. */
import type { FastifyInstance } from 'fastify';
import { LINK_PATH } from '../../protocol/codes.ts';
import type { Base } from '../base.ts';
import type { BillingEvents } from './events.ts';
import { addOidc } from './oidc.ts';
import { LINK_PAGE, sendPage } from './pages.ts';
import { addStripe } from './stripe.ts';

export async function addBilling(app: FastifyInstance, base: Base, events: BillingEvents): Promise<void> {
  const { settings } = base;
  app.get(LINK_PATH, (_request, reply) => sendPage(reply, settings, LINK_PAGE));
  if (settings.oidc) addOidc(app, base, settings.oidc);
  if (settings.stripe) await addStripe(app, base, settings.stripe, events);
}
