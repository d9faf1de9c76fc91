import * as z from 'zod';
import { ONLINE_TERMINAL } from '../../protocol/credits.ts';

/** The range of the keys that the server makes. */
export const MAX_AMOUNT = 2 ** 30 - 1;

const TerminalId = z
  .string()
  .regex(/^[\w.-]{1,64}$/, 'Expected up to 64 letters, digits and _ . -')
  .refine((id) => id !== ONLINE_TERMINAL, `"${ONLINE_TERMINAL}" is the server's own id.`);

export const CreditsSettings = z.strictObject({
  openingBalance: z
    .int()
    .min(0)
    .max(MAX_AMOUNT)
    .default(0)
    .describe("What a paid-up subscriber's wallet opens with."),
  articleSeconds: z
    .int()
    .min(1)
    .max(366 * 86_400)
    .default(86_400)
    .describe('For how long a bought article can be read.'),
  period: z.enum(['month', 'quarter', 'year']).default('year').describe('How long a credits key serves.'),
  keepDays: z
    .int()
    .min(1)
    .max(732)
    .default(365)
    .describe("For how long after its key's period an unused wallet can still move on."),
  unpaidPerMinute: z
    .int()
    .min(1)
    .default(60)
    .describe(
      'Transactions other than purchases allowed from one address. Each is stored while its key lasts.',
    ),
  terminals: z
    .array(TerminalId)
    .max(10_000)
    .default([])
    .describe('The terminals that may upload their records.'),
});
export type CreditsSettings = z.output<typeof CreditsSettings>;
