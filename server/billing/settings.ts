import * as z from 'zod';
import { Name, secret } from '../setting-types.ts';

/** The provider's library asks the system for every name, so a name under `localhost` could lead anywhere. */
function isProtected(issuer: string): boolean {
  const url = URL.parse(issuer);
  return url?.protocol === 'https:' || ['localhost', '127.0.0.1', '[::1]'].includes(url?.hostname ?? '');
}

export const StripeSettings = z.strictObject({
  webhookSecret: secret(8).describe("The webhook endpoint's signing secret, whsec_…."),
  graceDays: z.int().min(0).max(60).default(1).describe('Days allowed for a renewal to be paid.'),
  products: z
    .array(z.string())
    .min(1)
    .optional()
    .describe('The ids of the products that count, if the account sells others too.'),
});
export type StripeSettings = z.output<typeof StripeSettings>;

export const OidcSettings = z.strictObject({
  issuer: z
    .url({ protocol: /^https?$/ })
    .refine(isProtected, 'Expected https, or http on loopback.')
    .describe("The provider's issuer URL."),
  clientId: Name,
  clientSecret: secret(1),
  scope: z.string().max(1000).default('openid').describe('The scopes to ask for.'),
  require: z
    .record(z.string(), z.array(z.string()).min(1))
    .default({})
    .describe('Claims that a member must have, each with the values that are accepted.'),
  days: z
    .int()
    .min(1)
    .max(3660)
    .default(180)
    .describe('For how long a sign-in keeps the subscription going.'),
});
export type OidcSettings = z.output<typeof OidcSettings>;
