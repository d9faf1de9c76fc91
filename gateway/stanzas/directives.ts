/** Reads the argument of each directive. Every function throws `Skip` for what the gateway would not honour. */
import { getPublicSuffix } from 'tough-cookie';
import type { z } from 'zod';
import { isDroppedHeader } from '../rewrite/headers.ts';
import { formatHost, parseDomain, parseHost } from '../sites/hosts.ts';
import { isProtectedHeader } from '../sites/policy.ts';
import { SiteRules, type SiteRulesInput } from '../sites/settings.ts';
import { onlyWord, Skip, wordsOf } from './lines.ts';

type Lists = {
  [
    K in keyof SiteRulesInput as NonNullable<SiteRulesInput[K]> extends unknown[] ? K : never
  ]-?: SiteRulesInput[K];
};
export type ListField = keyof Lists;

/** One item for one list of a site's settings. */
export type Entry = {
  [K in ListField]: { readonly field: K; readonly value: NonNullable<Lists[K]>[number] };
}[ListField];

const IDENTIFIES_READER = 'Refused: it would tell the site who the reader is.';

function check(schema: z.ZodType, value: unknown): void {
  const issue = schema.safeParse(value).error?.issues[0];
  if (issue) throw new Skip(issue.message);
}

function checked<T extends Entry>(entry: T): T {
  check(SiteRules.shape[entry.field], [entry.value]);
  return entry;
}

export function readTitle(argument: string): string {
  return argument.replace(/^[-–]hide(\s+|$)/i, '').replace(/\s+/g, ' ');
}

export function readUrl(argument: string): string {
  if (/^[-–]/.test(argument)) {
    throw new Skip(
      'Named URLs (-form, -redirect and the like) are not supported. Link to /login?url= instead.',
    );
  }
  const word = onlyWord(argument, 'address');
  const url = word.includes('://') ? word : `http://${word}`;
  check(SiteRules.shape.url, url);
  return url;
}

const withoutPath = (word: string): string => word.replace(/^((?:\w+:\/\/)?[^/?#]*).*/, '$1');

export function readHost(argument: string): Entry & { field: 'hosts' } {
  const rule = parseHost(withoutPath(onlyWord(argument, 'host')));
  if (!rule) throw new Skip('Expected a host such as news.example or https://news.example:8443.');
  return checked({ field: 'hosts', value: formatHost(rule) });
}

export function readDomain(argument: string): Entry {
  const rule = parseDomain(withoutPath(onlyWord(argument, 'domain')));
  if (!rule) throw new Skip('Expected a domain such as news.example.');
  if (!getPublicSuffix(rule.hostname, { allowSpecialUseDomain: true, ignoreError: true })) {
    throw new Skip('Refused: anyone can have a name under this domain, so it would make an open proxy.');
  }
  return checked({ field: 'domains', value: formatHost(rule) });
}

export function readNeverProxy(argument: string): Entry {
  const host = withoutPath(onlyWord(argument, 'host')).replace(/^\w+:\/\/|^\./, '');
  return checked({ field: 'neverProxy', value: host.toLowerCase() });
}

export function readMethod(argument: string): Entry {
  return checked({ field: 'methods', value: onlyWord(argument, 'method').toUpperCase() });
}

export function readReplacement(find: string, replace: string): Entry {
  return checked({ field: 'replacements', value: { find, replace } });
}

export function readAnonymousUrl(argument: string): Entry & { field: 'anonymousUrls' } {
  const words = wordsOf(argument);
  const flags = words.filter((word) => /^[-+](re|cs|options)$/i.test(word));
  const signed = /^([-+] )?\S+$/.exec(words.filter((word) => !flags.includes(word)).join(' '))?.[0];
  if (!signed) throw new Skip('Expected one pattern, after any of -RE, -CS and -Options.');
  const has = (flag: string): boolean => flags.some((each) => each.slice(1).toLowerCase() === flag);
  const value = {
    pattern: signed.replace(/^[-+] ?/, ''),
    ...(has('re') && { regex: true }),
    ...(has('cs') && { caseSensitive: true }),
    ...(has('options') && { optionsOnly: true }),
    ...(signed.startsWith('-') && { deny: true }),
  };
  return checked({ field: 'anonymousUrls', value });
}

const HEADER_FLAGS = ['-request', '-response', '-process', '-block', '-rewrite', '-unrewrite', '-global'];

/** There are no entries where the line asks for what the gateway does anyway. */
export function readHeader(argument: string): { entries: Entry[]; isGlobal: boolean } {
  const words = wordsOf(argument);
  const flags = words.filter((word) => word.startsWith('-')).map((flag) => flag.toLowerCase());
  const unknown = flags.find((flag) => !HEADER_FLAGS.includes(flag));
  if (unknown) throw new Skip(`HTTPHeader ${unknown} is not supported.`);
  const value = onlyWord(words.filter((word) => !word.startsWith('-')).join(' '), 'header name');
  const isBlocked = flags.includes('-block');
  const entries: Entry[] = [];
  if (flags.includes('-response')) {
    if (flags.includes('-unrewrite')) throw new Skip('URLs in response headers are always rewritten.');
    if (isBlocked) entries.push({ field: 'blockedResponseHeaders', value });
    else if (isDroppedHeader(value.toLowerCase())) throw new Skip('The gateway never passes this header on.');
  }
  if (flags.includes('-request') || !flags.includes('-response')) {
    if (flags.includes('-rewrite')) throw new Skip('URLs in request headers are always mapped back.');
    if (isProtectedHeader(value)) {
      throw new Skip('Refused: this header could identify a reader, or is one that the gateway sets itself.');
    }
    entries.push({ field: isBlocked ? 'blockedRequestHeaders' : 'requestHeaders', value });
  }
  return { entries: entries.map(checked), isGlobal: flags.length === 0 || flags.includes('-global') };
}

export function readMimeFilter(argument: string): Entry {
  const [type, pattern, action, ...more] = wordsOf(argument);
  if (!type || !pattern || !action || more.length > 0) {
    throw new Skip('Expected a media type, a URL pattern and an action, with no "-" before it.');
  }
  const rewrite = action.toLowerCase().replace('javascript', 'text');
  if (rewrite !== 'text' && rewrite !== 'html' && rewrite !== 'none') {
    throw new Skip('The action must be javascript, text, html or none.');
  }
  // Stanzas in circulation write `*.` and `*` for "any URL".
  const url = /^\*\.?$/.test(pattern) ? '.*' : pattern;
  return checked({ field: 'mimeFilters', value: { type: type.toLowerCase(), url, rewrite } });
}

export function readCookie(argument: string): { entry: Entry; domain: string } {
  const [pair = '', ...attributes] = argument.split(';').map((part) => part.trim());
  const attribute = (name: string): string | undefined =>
    attributes
      .map((each) => each.split('='))
      .find(([key]) => key?.trim().toLowerCase() === name)?.[1]
      ?.trim();
  const equals = pair.indexOf('=');
  const domain = parseDomain(attribute('domain') ?? '')?.hostname;
  if (equals < 0 || !domain) throw new Skip('Expected name=value; domain=.news.example.');
  const path = attribute('path') ?? '/';
  const value = {
    name: pair.slice(0, equals),
    value: pair.slice(equals + 1),
    domain,
    ...(path !== '/' && { path }),
  };
  return { entry: checked({ field: 'fixedCookies', value }), domain };
}

const COOKIE_OPTIONS = ['cookie', 'domaincookieonly', 'nocookie', 'cookiepassthrough'] as const;
export type CookieOption = (typeof COOKIE_OPTIONS)[number];

export function readOption(argument: string): CookieOption {
  const name = wordsOf(argument).join(' ').toLowerCase();
  const option = COOKIE_OPTIONS.find((each) => each === name);
  if (option) return option;
  if (/^(accept)?x-forwarded-for$/.test(name)) throw new Skip(IDENTIFIES_READER);
  throw new Skip(
    name === 'nox-forwarded-for'
      ? "Not needed: a reader's address is never sent."
      : 'This option is not supported.',
  );
}

export function whyUnsupported(directive: string): string {
  if (/^(adduserheader|x-forwarded-for|encryptvar|tokenkey|tokensignaturekey)$/.test(directive))
    return IDENTIFIES_READER;
  if (directive === 'includefile') return 'Included files are not read. Import that file too.';
  if (directive === 'cookiefilter')
    return "Not needed: only the cookies in a site's passCookies leave the browser.";
  if (directive === 'replace') return 'Replace must come directly after a Find.';
  return 'This directive is not supported.';
}
