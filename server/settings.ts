/** What an operator can set. */
import * as z from 'zod';
import { Origin } from '../protocol/descriptor.ts';
import { DEFAULT_MAX_EPOCHS } from '../protocol/epochs.ts';
import { CreditsSettings } from './credits/settings.ts';
import { CALENDAR_PERIODS, shortestSeconds } from './keys/calendar.ts';
import { RevocationSettings } from './revocation/settings.ts';

const DAY_SECONDS = 86_400;
const Name = z.string().min(1).max(200);
const origin = (): z.ZodString => z.string().check(...(Origin._zod.def.checks ?? []));
const secret = (minLength: number): z.ZodString => z.string().min(minLength).max(1000);
const bearerToken = (): z.ZodString =>
  secret(16).regex(/^[!-~]+$/, 'Expected printable ASCII without spaces.');

export const TurnstileSettings = z.strictObject({
  epochs: z.int().min(2).max(255).default(3).describe('For how many epochs a scan locks a pass.'),
  gates: z
    .array(z.strictObject({ name: Name, token: bearerToken() }))
    .max(10_000)
    .default([])
    .describe('The gates that may scan, each with its bearer token.'),
});
export type TurnstileSettings = z.output<typeof TurnstileSettings>;

const StripeSettings = z.strictObject({
  webhookSecret: secret(8).describe("The webhook endpoint's signing secret, whsec_…."),
  graceDays: z.int().min(0).max(60).default(1).describe('Days allowed for a renewal to be paid.'),
  products: z
    .array(z.string())
    .min(1)
    .optional()
    .describe('The ids of the products that count, if the account sells others too.'),
});
export type StripeSettings = z.output<typeof StripeSettings>;

const OidcSettings = z.strictObject({
  issuer: z
    .url({ protocol: /^https?$/ })
    .refine(
      (url) => /^(https:|http:\/\/(localhost|127\.0\.0\.1|\[::1\])([:/]|$))/.test(url),
      'Expected https, or http on loopback.',
    )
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

const Fields = z.strictObject({
  origin: origin().describe('Where readers reach the server, such as https://auth.news.example.'),
  name: Name.default('Anon-Pass').describe("The service's name, as readers see it."),
  contact: Name.optional().describe('Whom a reader can ask for help.'),
  epochSeconds: z
    .int()
    .min(2)
    .max(DAY_SECONDS)
    .default(15)
    .describe('The length of an epoch. A change applies to keys not yet published.'),
  seats: z
    .int()
    .min(1)
    .max(255)
    .default(3)
    .describe('Sessions at once for each subscription. A change applies to keys not yet published.'),
  maxEpochs: z
    .int()
    .min(2)
    .max(255)
    .default(DEFAULT_MAX_EPOCHS)
    .describe('How many epochs a session may hold.'),
  period: z
    .union([
      z.enum(CALENDAR_PERIODS),
      z
        .int()
        .min(4)
        .max(3660 * DAY_SECONDS),
    ])
    .default('month')
    .describe('How long a key serves: day, week, month, quarter, year, or a number of seconds.'),
  ticketKeySeconds: z
    .int()
    .min(60)
    .max(366 * DAY_SECONDS)
    .default(7 * DAY_SECONDS)
    .describe('How long one key signs tickets.'),
  keepEndedDays: z
    .int()
    .min(1)
    .max(3660)
    .default(400)
    .describe('For how long an ended subscription is kept, and can be extended.'),
  workers: z
    .int()
    .min(1)
    .max(256)
    .optional()
    .describe('Threads that verify proofs. By default, one for each core.'),
  queuePerWorker: z
    .int()
    .min(1)
    .max(10_000)
    .default(256)
    .describe('Proofs that may wait for each thread before the server sheds load.'),
  wrongCodesPerMinute: z
    .int()
    .min(1)
    .default(60)
    .describe('Wrong subscription codes allowed from one address.'),
  revocation: RevocationSettings.prefault({}),
  turnstile: TurnstileSettings.optional().describe('Admit transit passes at gates.'),
  credits: CreditsSettings.optional().describe('Wallets, vouchers and priced articles.'),
  stripe: StripeSettings.optional().describe('Sell subscriptions through Stripe.'),
  oidc: OidcSettings.optional().describe('Give subscriptions to members who sign in with OpenID Connect.'),
});

export const ServerSettings = Fields.superRefine(
  ({ period, epochSeconds, maxEpochs, ticketKeySeconds, turnstile }, context) => {
    const fault = (path: string[], message: string): void =>
      context.addIssue({ code: 'custom', path, message });
    if (shortestSeconds(period) < maxEpochs * epochSeconds) {
      fault(['period'], `A period must hold maxEpochs epochs, which is ${maxEpochs * epochSeconds} seconds.`);
    }
    if (ticketKeySeconds < epochSeconds)
      fault(['ticketKeySeconds'], 'A ticket key must last at least an epoch.');
    if (turnstile && turnstile.epochs > maxEpochs) {
      fault(['turnstile', 'epochs'], `A scan cannot take more than maxEpochs, which is ${maxEpochs}.`);
    }
  },
);
export type ServerSettings = z.output<typeof ServerSettings>;
export type ServerSettingsInput = z.input<typeof ServerSettings>;

export const AdminToken = bearerToken().describe(
  'The bearer token of the admin API, metrics and status page.',
);
