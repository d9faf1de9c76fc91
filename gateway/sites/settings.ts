/** What the operator says about one proxied site. `anonpass sites import` writes the same shape. */
import { z } from 'zod';
import { parseDomain, parseHost } from './hosts.ts';
import { isProtectedHeader } from './policy.ts';

const list = <T extends z.ZodType>(item: T, max = 1000) => z.array(item).max(max).default([]);

function isRegExp(source: string): boolean {
  try {
    return Boolean(new RegExp(source));
  } catch {
    return false;
  }
}

function isSiteUrl(text: string): boolean {
  const url = /^https?:\/\//i.test(text) ? URL.parse(text) : null;
  return url !== null && !url.username && !url.password && parseHost(url.origin) !== undefined;
}

const NOT_A_REGEXP = 'Expected a regular expression that JavaScript can read.';
const Token = z.string().regex(/^[\w!#$%&'*+.^`|~?-]{1,200}$/, 'Expected a name, in which * is a wildcard.');
const Host = z
  .string()
  .refine(parseHost, 'Expected a host such as news.example or https://news.example:8443.');

const AnonymousUrl = z
  .strictObject({
    pattern: z.string().min(1).max(2000).describe('The whole upstream URL, with * and ? as wildcards.'),
    regex: z.boolean().default(false).describe('The pattern is a regular expression.'),
    caseSensitive: z.boolean().default(false),
    optionsOnly: z.boolean().default(false).describe('Only for OPTIONS requests.'),
    deny: z.boolean().default(false).describe('An exception, which wins over every other pattern.'),
  })
  .refine(({ regex, pattern }) => !regex || isRegExp(pattern), { error: NOT_A_REGEXP, path: ['pattern'] });

const MimeFilter = z.strictObject({
  type: z.string().regex(/^[\w.+*-]+\/[\w.+*-]+$/, 'Expected a media type such as application/json.'),
  url: z.string().max(2000).refine(isRegExp, NOT_A_REGEXP).default('.*'),
  rewrite: z.enum(['html', 'text', 'none']),
});

const FixedCookie = z.strictObject({
  name: z.string().regex(/^[\w!#$%&'*+.^`|~-]{1,200}$/, 'Expected the name of a cookie.'),
  value: z.string().regex(/^[ -:<-~]{0,4096}$/, 'Expected ASCII text without a semicolon.'),
  domain: z.string().refine(parseDomain, 'Expected a domain such as news.example.').optional(),
  path: z.string().startsWith('/').default('/'),
});

export const SiteRules = z.strictObject({
  name: z.string().min(1).max(200).describe('What readers and usage counts call the site.'),
  url: z
    .string()
    .max(2000)
    .refine(isSiteUrl, 'Expected an address such as https://news.example/, with no user name.')
    .describe('The front page. Its host is proxied.'),
  label: z
    .string()
    .max(63)
    .regex(/^[a-z0-9]+(-[a-z0-9]+)*$/, 'Expected lower-case letters, digits and single hyphens.')
    .optional()
    .describe('A short name for that host: "news" gives news.<gateway host>.'),
  hosts: list(Host, 10_000).describe('More hosts to proxy. Without a scheme, both http and https.'),
  domains: list(
    z
      .string()
      .refine((text) => parseDomain(text)?.hostname.includes('.'), 'Expected a domain such as news.example.'),
    10_000,
  ).describe('Domains to proxy, with every name under them.'),
  neverProxy: list(
    z.string().regex(/^[\w*?.-]{1,253}(:\d{1,5})?$/, 'Expected a host such as ads.example or *.ads.example.'),
  ).describe('Hosts that no site proxies, with every name under them.'),
  confine: z
    .union([z.boolean(), z.literal('strict')], 'Expected true, false or strict.')
    .default(true)
    .describe('Let pages load only from the gateway and allowHosts. strict bars links to elsewhere too.'),
  allowHosts: list(
    z
      .string()
      .regex(
        /^((https?|wss?):\/\/)?(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?$/i,
        'Expected a host such as fonts.example or *.fonts.example.',
      ),
    100,
  ).describe("Outside hosts that pages may load from directly. They see the reader's address."),
  anonymousUrls: list(AnonymousUrl).describe('Upstream URLs that are served without a session.'),
  replacements: list(
    z.strictObject({ find: z.string().min(1).max(4096), replace: z.string().max(16_384) }),
    200,
  ).describe("Text to replace before links are rewritten, with EZproxy's ^ escapes."),
  requestHeaders: list(
    Token.refine((name) => !isProtectedHeader(name), {
      error: 'This header could identify a reader, or is one that the gateway sets itself.',
    }),
  ).describe("More of the browser's request headers to send upstream."),
  blockedRequestHeaders: list(Token).describe('Exceptions to requestHeaders.'),
  blockedResponseHeaders: list(Token).describe('Response headers to keep from the browser.'),
  methods: list(
    z
      .string()
      .regex(
        /^(?!(CONNECT|TRACE|TRACK)$)[A-Z][A-Z-]{0,30}$/,
        'Expected a method such as PUT, but not CONNECT or TRACE.',
      ),
  ).describe('Methods to allow besides GET, HEAD, POST and OPTIONS.'),
  mimeFilters: list(MimeFilter).describe('How to rewrite a media type at URLs that match an expression.'),
  keepCookies: z
    .boolean()
    .default(true)
    .describe("Keep the site's cookies at the gateway, for each session."),
  passCookies: list(Token).describe('Cookies that travel between the site and the browser, by name.'),
  fixedCookies: list(FixedCookie, 100).describe('Cookies to send upstream for every reader.'),
});
export type SiteRules = z.output<typeof SiteRules>;
export type SiteRulesInput = z.input<typeof SiteRules>;

/** For `superRefine` on a list of sites. */
export function refuseRepeatedLabels(sites: readonly SiteRules[], context: z.RefinementCtx): void {
  const seen = new Set<string>();
  for (const [index, { label }] of sites.entries()) {
    if (label === undefined) continue;
    if (seen.has(label)) {
      context.addIssue({
        code: 'custom',
        path: [index, 'label'],
        message: 'An earlier site has this label.',
      });
    }
    seen.add(label);
  }
}
