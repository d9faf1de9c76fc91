/** A subscription as the admin API and the commands show it. */
import * as z from 'zod';
import { statusAt, STATUSES, type Subscription } from './subscription.ts';

export const SubscriptionView = z.object({
  id: z.string(),
  reference: z.string().nullable(),
  status: z.enum(STATUSES),
  until: z.iso.datetime().nullable().describe('When the paid time runs out, or null if it does not.'),
  createdAt: z.iso.datetime(),
  endedAt: z.iso.datetime().nullable(),
});
export type SubscriptionView = z.infer<typeof SubscriptionView>;

const iso = (ms: number): string => new Date(ms).toISOString();

export function viewOf(subscription: Subscription, nowMs: number): SubscriptionView {
  const { id, reference = null, until, createdAt, endedAt } = subscription;
  return {
    id,
    reference,
    status: statusAt(subscription, nowMs),
    until: until === undefined ? null : iso(until),
    createdAt: iso(createdAt),
    endedAt: endedAt === undefined ? null : iso(endedAt),
  };
}
