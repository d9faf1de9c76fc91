/** A subscription is the identified half of a reader: who has paid, and until when. Times are unix milliseconds. */

export const MAX_REFERENCE_LENGTH = 320;
export const DAY_MS = 86_400_000;

export interface Subscription {
  readonly id: string;
  /** The operator's name for the subscriber, such as a customer number. No two subscriptions share one. */
  readonly reference?: string | undefined;
  readonly createdAt: number;
  /** When the paid time runs out. Without it the subscription goes on until it is ended. */
  readonly until?: number | undefined;
  readonly endedAt?: number | undefined;
}

export interface SubscriptionRecord extends Subscription {
  /** The code is a keyed hash of the id and this, so a new salt is a new code. */
  readonly salt: string;
  /** What a payment provider has told us, in that provider's own shape. */
  readonly billing?: unknown;
}

export function publicFields({ id, reference, createdAt, until, endedAt }: Subscription): Subscription {
  return { id, reference, createdAt, until, endedAt };
}

/** People vary the case of an address, but a provider's ids can differ in case alone. */
export function foldReference(reference: string): string {
  return /^(oidc|stripe):/.test(reference) ? reference : reference.normalize().toLowerCase();
}

export const STATUSES = ['active', 'expired', 'ended'] as const;
export type Status = (typeof STATUSES)[number];

export function statusAt({ until = Infinity, endedAt }: Subscription, timeMs: number): Status {
  if (endedAt !== undefined) return 'ended';
  return timeMs < until ? 'active' : 'expired';
}
