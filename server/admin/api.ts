/** What the admin API's routes share. */
import type {
  FastifyInstance,
  FastifyRequest,
  FastifyBaseLogger,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import * as z from 'zod';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Base } from '../base.ts';
import { RECEIPT_TTL_MS, SubscriptionRecords } from '../subscriptions/records.ts';
import { publicFields, type Subscription } from '../subscriptions/subscription.ts';
import { noSuchSubscription, type Repeatable } from '../subscriptions/subscriptions.ts';

/** Routes added to it need the admin token, are checked against their zod schemas, and appear in openapi.json. */
export type AdminApi = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export const Refused = z
  .object({ error: z.string(), message: z.string(), now: z.int() })
  .describe('A refusal.');

export const IdempotencyHeader = z.looseObject({
  'idempotency-key': z
    .string()
    .min(1)
    .max(255)
    .optional()
    .describe('For seven days, a repeat of the request gets the first answer and changes nothing.'),
});

/** Throws `conflict` if the request's idempotency key came with another request before. */
export async function repeatable({ store, vault }: Base, request: FastifyRequest): Promise<Repeatable> {
  const idempotencyKey = request.headers['idempotency-key'];
  if (typeof idempotencyKey !== 'string') return {};
  const key = `server:idempotency1:${vault.name('idempotency', idempotencyKey)}`;
  // The schema has put the body's fields in order.
  const value = vault.name(
    'request',
    JSON.stringify([request.routeOptions.url, request.params, request.body ?? {}]),
  );
  if ((await store.claim({ value, keys: [{ key, ttlMs: RECEIPT_TTL_MS }] })) === 'claimed')
    return { idempotencyKey };
  throw new AnonPassError('conflict', 'This Idempotency-Key was used for a different request.');
}

/** The subscription that a path names. A code or a reference in a path would reach logs, so only an id will do. */
export async function subscriptionAt(base: Base, id: string): Promise<Subscription> {
  const found = await new SubscriptionRecords(base).byId(id);
  if (!found) throw noSuchSubscription();
  return publicFields(found);
}
