/** Limits calls of one kind from one address, across replicas. The store sees only a keyed hash, for a minute. */
import type { FastifyReply } from 'fastify';
import ipaddr from 'ipaddr.js';
import { AnonPassError } from '../protocol/errors.ts';
import type { Base } from './base.ts';

const WINDOW_MS = 60_000;

export interface AddressLimit {
  /** What is counted, in the plural. */
  readonly what: string;
  readonly perMinute: number;
  /** A call that does not count is still refused past the limit. */
  readonly counts: boolean;
}

/** One IPv6 customer has a whole /64. */
function networkOf(address: string): string {
  if (!ipaddr.isValid(address)) return address;
  return ipaddr.process(address).toByteArray().slice(0, 8).join('.');
}

/** Throws `rate_limited`. */
export async function limitAddress(
  { store, vault, clock }: Base,
  reply: FastifyReply,
  { what, perMinute, counts }: AddressLimit,
): Promise<void> {
  const nowMs = clock();
  const window = `${what} ${Math.floor(nowMs / WINDOW_MS)} ${networkOf(reply.request.ip)}`;
  const key = `server:limit1:${vault.name('limit', window)}`;
  const earlier = counts
    ? (await store.increment(key, 1, WINDOW_MS)) - 1
    : Number((await store.get(key)) ?? 0);
  if (earlier < perMinute) return;
  void reply.header('retry-after', Math.ceil((WINDOW_MS - (nowMs % WINDOW_MS)) / 1000));
  throw new AnonPassError('rate_limited', `Too many ${what} came from this address. Try again in a minute.`);
}
