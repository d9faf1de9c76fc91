/** The two kinds of site behind a gateway, and what they have in common: who may read what, and how fast. */
import * as z from 'zod';
import { Origin as PublishedOrigin } from '../protocol/descriptor.ts';
import { Path, paths, PathWithoutQuery } from './access/path-settings.ts';
import { pricing } from './credits/settings.ts';
import type { Rate } from './sessions/allowance.ts';
import { SignInSettings } from './signin/settings.ts';
import { SiteRules } from './sites/index.ts';

/** As an operator types it, made into what a descriptor may hold. */
export const Origin = z
  .url({ protocol: /^https?$/, abort: true, error: 'Expected an origin such as https://news.example.' })
  .refine((text) => new URL(text).href === `${new URL(text).origin}/`, 'Expected an origin, with no path.')
  .transform((text) => new URL(text).origin)
  .pipe(PublishedOrigin);

export function rate(unit: string, usual: Rate): z.ZodPrefault<z.ZodType<Rate, Partial<Rate>>> {
  return z
    .strictObject({
      burst: z.int().min(1).default(usual.burst).describe(`How many ${unit} at once.`),
      perSecond: z.number().positive().default(usual.perSecond).describe('How many each second after that.'),
    })
    .prefault({});
}

const Pace = z.strictObject({
  burst: z.int().min(1).default(32_768).describe('Bytes that a session gets at once.'),
  perSecond: z.int().min(1).default(5120).describe('Bytes each second after that.'),
  exceptPaths: paths(PathWithoutQuery).describe('Paths that are not paced, such as the player page.'),
});

const access = {
  publicPaths: paths(PathWithoutQuery).describe('Paths that need no session. * stands for anything.'),
  blockedPaths: paths(Path).describe('Paths that no session may reach, with everything under them.'),
  pace: Pace.optional().describe("Slows the site's answers, counted for the whole session."),
  signIn: SignInSettings,
  ...pricing,
};

export const ProxiedSite = SiteRules.extend(access);
export type ProxiedSite = z.output<typeof ProxiedSite>;

const OwnLogin = z.strictObject({
  path: PathWithoutQuery.describe("The site's sign-in page. It is public, and the 401 page links to it."),
  cookies: z
    .array(z.string().min(1).max(200))
    .min(1)
    .max(20)
    .describe('A request with one of these cookies goes through, and the site itself must check it.'),
});

export const OwnSite = SiteRules.pick({ name: true, requestHeaders: true, passCookies: true })
  .extend({
    origin: Origin.describe('The real address of the site.'),
    upstream: Origin.optional().describe(
      'Where the site runs. Leave it out for forward-auth and the plugin.',
    ),
    ownLogin: OwnLogin.optional().describe("Lets ordinary subscribers through to the site's own login."),
    ...access,
  })
  .superRefine((site, context) => {
    const needsProxy = { pace: site.pace !== undefined, signIn: site.signIn.by !== 'address' };
    for (const [field, isSet] of Object.entries(needsProxy)) {
      if (!isSet || site.upstream !== undefined) continue;
      context.addIssue({
        code: 'custom',
        path: [field],
        message: 'This needs the gateway to carry the site: set upstream.',
      });
    }
  });
export type OwnSite = z.output<typeof OwnSite>;
