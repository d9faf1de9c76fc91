/** The settings that a page may ask for. */
import * as z from 'zod/mini';
import type { Settings } from '../views.ts';
import { Refusal } from './refusal.ts';

const MINUTES = 'The idle time has to be more than 0 and at most 1,440 minutes.';
const MIRRORS = 'A service can have up to 8 mirrors, each an http or https address.';
const HOST = "The proxy's host has to be a name or an address, such as 127.0.0.1.";
const PORT = "The proxy's port has to be a whole number from 1 to 65,535.";

const Change = z.partial(
  z.strictObject({
    identity: z.discriminatedUnion('change', [
      z.object({ change: z.enum(['manual', 'page']) }),
      z.object({
        change: z.literal('idle'),
        minutes: z.number(MINUTES).check(z.positive(MINUTES), z.maximum(1440, MINUTES)),
      }),
    ]),
    mirrors: z.array(z.url({ protocol: /^https?$/, error: MIRRORS })).check(z.maxLength(8, MIRRORS)),
    proveNewEntriesOnly: z.boolean(),
    socks: z.nullable(
      z.object({
        host: z.string().check(z.trim(), z.regex(/^([\w.-]{1,253}|\[[\da-f:]{2,39}\])$/i, HOST)),
        port: z.int(PORT).check(z.minimum(1, PORT), z.maximum(65_535, PORT)),
      }),
    ),
  }),
);

export function parseSettings(change: unknown): Partial<Settings> {
  const result = z.safeParse(Change, change);
  if (result.success) return result.data;
  throw new Refusal('bad_setting', result.error.issues[0]?.message ?? 'That is not a setting.');
}
