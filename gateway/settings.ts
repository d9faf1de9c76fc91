/** What an operator can set for a gateway. Every field but the two addresses has a default. */
import * as z from 'zod';
import { Origin, OwnSite, ProxiedSite, rate } from './site-settings.ts';
import { refuseRepeatedLabels } from './sites/index.ts';

const MiB = 1024 * 1024;

const Limits = z.strictObject({
  requests: rate('requests', { burst: 5000, perSecond: 10 }).describe('Past this, requests get 429.'),
  bytes: rate('bytes', { burst: 2048 * MiB, perSecond: 2 * MiB }).describe(
    'Past this, answers slow to the steady rate and new requests get 429.',
  ),
  parallel: z.int().min(1).default(256).describe('Answers and WebSockets in flight at one gateway process.'),
  uploadBytes: z
    .int()
    .min(0)
    .default(64 * MiB)
    .describe('The largest request body.'),
});

const seconds = (fallback: number): z.ZodDefault<z.ZodNumber> =>
  z.number().positive().max(86_400).default(fallback);
const HeaderValue = z.string().regex(/^[\x20-\x7e]{1,500}$/, 'A header value is one line of ASCII.');

const Upstream = z.strictObject({
  userAgent: HeaderValue.default(
    'Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:140.0) Gecko/20100101 Firefox/140.0',
  ).describe('What sites see in place of every reader’s browser.'),
  language: HeaderValue.default('en-US,en;q=0.5').describe('The Accept-Language that sites see.'),
  connectSeconds: seconds(10).describe('How long to wait for a connection.'),
  answerSeconds: seconds(30).describe('How long to wait for the head of an answer.'),
  idleSeconds: seconds(300).describe('How long an answer may stay silent once it has begun.'),
});

const hours = (fallback: number): z.ZodDefault<z.ZodNumber> => z.number().min(0).max(720).default(fallback);

const Records = z.strictObject({
  limitReportHours: hours(72).describe('How long to keep the reference of a session that trips a limit.'),
  accessHours: hours(0).describe('How long to keep which sessions read which site in which minute.'),
});

export const GatewaySettings = z
  .strictObject({
    origin: Origin.describe('Where readers reach the gateway. Proxied sites get names under its host.'),
    server: Origin.describe('The Anon-Pass server whose tickets the gateway accepts.'),
    sites: z
      .array(ProxiedSite)
      .max(5000)
      .superRefine(refuseRepeatedLabels)
      .default([])
      .describe("Other people's sites, proxied and rewritten under the gateway's name."),
    ownSites: z
      .array(OwnSite)
      .max(1000)
      .default([])
      .describe('Your own sites, served unchanged under their real names.'),
    limits: Limits.prefault({}).describe('Limits for each session.'),
    upstream: Upstream.prefault({}).describe('How the gateway calls sites.'),
    records: Records.prefault({}).describe(
      'References to sessions, kept so that one can be banned. 0 keeps none.',
    ),
  })
  .superRefine(({ origin, sites, ownSites }, context) => {
    const refuse = (message: string, ...path: (string | number)[]): void =>
      context.addIssue({ code: 'custom', path, message });
    if (sites.length > 0 && /^https?:\/\/(\[|[\d.]+(:|$))/.test(origin)) {
      refuse('Proxied sites get names under this host, so it must be a name and not an address.', 'origin');
    }
    const hostnames = ownSites.map((site) => URL.parse(site.origin)?.hostname);
    for (const [i, hostname] of hostnames.entries()) {
      if (hostnames.indexOf(hostname) < i) refuse('An earlier site has this host.', 'ownSites', i, 'origin');
    }
  });
export type GatewaySettings = z.output<typeof GatewaySettings>;
export type GatewaySettingsInput = z.input<typeof GatewaySettings>;
