import type { Subscription } from '../subscriptions/subscription.ts';

/** What billing tells the rest of the server. A provider repeats itself, so each may be called again with the same news. */
export interface BillingEvents {
  /** The payment that covered the present was refunded or charged back. */
  refunded?(subscription: Subscription): Promise<void>;
  /** A subscription that had a refund is paid up again. */
  paidAgain?(subscription: Subscription): Promise<void>;
}
