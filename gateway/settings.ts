/** What an operator can set for a gateway. Every field but the two addresses has a default. */
import * as z from 'zod';

const MiB = 1024 * 1024;

const Origin = z
  .url({ protocol: /^https?$/, abort: true, error: 'Expected an origin such as https://news.example.' })
  .refine((text) => new URL(text).href === `${new URL(text).origin}/`, 'Expected an origin, with no path.')
  .transform((text) => new URL(text).origin);

const Site = z.strictObject({
  name: z.string().min(1).max(200),
  label: z.string().regex(/^[a-z0-9]+$/),
  url: z.url(),
});

const Limits = z.strictObject({
  requestsPerMinute: z.int().positive().default(3000).describe('Requests that one session may make.'),
  parallelRequests: z.int().positive().default(256).describe('Answers that one session may have in flight.'),
  bytesPerMinute: z
    .int()
    .positive()
    .default(512 * MiB)
    .describe('Bytes that one session may receive.'),
});

export const GatewaySettings = z.strictObject({
  origin: Origin.describe('Where readers reach the gateway. Proxied sites get names under its host.'),
  server: Origin.describe('The Anon-Pass server whose tickets the gateway accepts.'),
  sites: z.array(Site).max(5000).default([]).describe('Sites that are read through the gateway.'),
  limits: Limits.prefault({}).describe('Limits for each session.'),
});
export type GatewaySettings = z.output<typeof GatewaySettings>;
export type GatewaySettingsInput = z.input<typeof GatewaySettings>;
