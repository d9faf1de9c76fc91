/** What an operator can set. */
import * as z from 'zod';
import { DEFAULT_EPOCH_SECONDS, DEFAULT_MAX_EPOCHS } from '../protocol/epochs.ts';
import { OidcSettings, StripeSettings } from './billing/settings.ts';
import { CreditsSettings } from './credits/settings.ts';
import { CALENDAR_PERIODS, shortestSeconds } from './keys/calendar.ts';
import { RevocationSettings } from './revocation/settings.ts';
import { Name, OriginSetting } from './setting-types.ts';
import { TurnstileSettings } from './turnstile/settings.ts';

const DAY_SECONDS = 86_400;

const Fields = z.strictObject({
  origin: OriginSetting.describe('Where readers reach the server, such as https://auth.news.example.'),
  name: Name.default('Anon-Pass').describe("The service's name, as readers see it."),
  contact: Name.optional().describe('Whom a reader can ask for help.'),
  epochSeconds: z
    .int()
    .min(2)
    .max(DAY_SECONDS)
    .default(DEFAULT_EPOCH_SECONDS)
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
