/** The keys as an operator sees them, each with the size of the crowd that its holders hide in. */
import * as z from 'zod';
import { fingerprintOf } from '../../protocol/descriptor.ts';
import { periodEndMs, periodStartMs } from '../../protocol/epochs.ts';
import type { Base } from '../base.ts';
import { readRecord } from '../records.ts';
import { DAY_MS } from '../subscriptions/subscription.ts';
import { EMPTY_RING, RING_KEY, type Ring } from './ring.ts';

const KeyState = z.enum(['next', 'current', 'past']);
type KeyState = z.infer<typeof KeyState>;

export const KeyReport = z.object({
  periodKeys: z.array(
    z.object({
      keyId: z.string(),
      fingerprint: z.string().describe('What readers are shown of the key.'),
      series: z.string(),
      state: KeyState,
      from: z.iso.datetime(),
      until: z.iso.datetime(),
      epochSeconds: z.int(),
      seats: z.int(),
      holders: z.int(),
    }),
  ),
  ticketKeys: z.array(z.object({ kid: z.string(), state: KeyState, from: z.iso.datetime() })),
});
export type KeyReport = z.infer<typeof KeyReport>;

const holdersKey = (keyId: string): string => `server:holders1:${keyId}`;

/** The count is only shown to the operator, so a failure is no reason to withhold a credential. */
export async function countHolder(
  { store, clock }: Base,
  { keyId, dropAt }: { keyId: string; dropAt: number },
): Promise<void> {
  await store.increment(holdersKey(keyId), 1, Math.max(dropAt - clock(), 0) + DAY_MS).catch(() => undefined);
}

export async function reportKeys({ store, clock }: Base): Promise<KeyReport> {
  const ring = (await readRecord<Ring>(store, RING_KEY)) ?? EMPTY_RING;
  const holders = await Promise.all(ring.periodKeys.map((key) => store.get(holdersKey(key.keyId))));
  const nowMs = clock();
  const state = (fromMs: number, untilMs: number): KeyState =>
    nowMs < fromMs ? 'next' : nowMs < untilMs ? 'current' : 'past';
  return {
    periodKeys: ring.periodKeys.map((key, i) => ({
      keyId: key.keyId,
      fingerprint: fingerprintOf(key.keyId),
      series: key.series,
      state: state(periodStartMs(key), periodEndMs(key)),
      from: new Date(periodStartMs(key)).toISOString(),
      until: new Date(periodEndMs(key)).toISOString(),
      epochSeconds: key.epochSeconds,
      seats: key.seats,
      holders: Number(holders[i] ?? 0),
    })),
    ticketKeys: ring.ticketKeys.map(({ jwk, signsFrom }, i, all) => ({
      kid: jwk.kid,
      state: state(signsFrom, all[i + 1]?.signsFrom ?? Infinity),
      from: new Date(signsFrom).toISOString(),
    })),
  };
}
