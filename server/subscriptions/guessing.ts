import type { FastifyReply, FastifyRequest } from 'fastify';
import { AnonPassError } from '../../protocol/errors.ts';
import { limitAddress } from '../address-limit.ts';
import type { Base } from '../base.ts';
import { bearerOf } from '../http.ts';
import { SubscriptionRecords } from './records.ts';
import type { SubscriptionRecord } from './subscription.ts';

/** The subscription whose code a request bears. Throws `bad_code` or `rate_limited`. */
export async function subscriptionOf(
  base: Base,
  request: FastifyRequest,
  reply: FastifyReply,
): Promise<SubscriptionRecord> {
  const subscription = await new SubscriptionRecords(base).byCode(bearerOf(request));
  // Past the limit a right code is refused too, or the answer would still tell right from wrong.
  const perMinute = base.settings.wrongCodesPerMinute;
  await limitAddress(base, reply, { what: 'wrong codes', perMinute, counts: !subscription });
  if (!subscription) throw new AnonPassError('bad_code', 'That is not a subscription code of this service.');
  return subscription;
}
