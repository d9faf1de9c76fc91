/** Limits the wrong codes from one address, across replicas. The store sees only a keyed hash, for a minute. */
import type { FastifyReply, FastifyRequest } from 'fastify';
import ipaddr from 'ipaddr.js';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Base } from '../base.ts';
import { bearerOf } from '../http.ts';
import { SubscriptionRecords } from './records.ts';
import type { SubscriptionRecord } from './subscription.ts';

const WINDOW_MS = 60_000;

/** One IPv6 customer has a whole /64. */
function networkOf(address: string): string {
  if (!ipaddr.isValid(address)) return address;
  const parsed = ipaddr.process(address);
  return parsed.toByteArray().slice(0, 8).join('.');
}

/** Past the limit a right code is refused too, or the answer would still tell right from wrong. */
async function limitGuessing(
  { store, vault, settings, clock }: Base,
  request: FastifyRequest,
  reply: FastifyReply,
  wasRight: boolean,
): Promise<void> {
  const nowMs = clock();
  const key = `server:guesses1:${vault.name('guesses', `${Math.floor(nowMs / WINDOW_MS)} ${networkOf(request.ip)}`)}`;
  const earlier = wasRight
    ? Number((await store.get(key)) ?? 0)
    : (await store.increment(key, 1, WINDOW_MS)) - 1;
  if (earlier < settings.wrongCodesPerMinute) return;
  void reply.header('retry-after', Math.ceil((WINDOW_MS - (nowMs % WINDOW_MS)) / 1000));
  throw new AnonPassError(
    'rate_limited',
    'Too many wrong codes came from this address. Try again in a minute.',
  );
}

/** The subscription whose code a request bears. Throws `bad_code` or `rate_limited`. */
export async function subscriptionOf(base: Base, request: FastifyRequest, reply: FastifyReply): Promise<SubscriptionRecord> {
  const subscription = await new SubscriptionRecords(base).byCode(bearerOf(request));
  await limitGuessing(base, request, reply, subscription !== undefined);
  if (!subscription) throw new AnonPassError('bad_code', 'That is not a subscription code of this service.');
  return subscription;
}
