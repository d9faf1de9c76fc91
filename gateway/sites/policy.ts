/** What a site's settings say about one request. */
import { isWithin, parseDomain } from './hosts.ts';
import type { SiteRules } from './settings.ts';
import { matchesAnyName, matchesWildcard } from './wildcard.ts';

const USUAL_METHODS = ['GET', 'HEAD', 'POST', 'OPTIONS'];

/** Not even a wildcard passes these: they tell readers apart, or the gateway sets them itself. */
const PROTECTED_HEADERS = `
  forwarded* x-forwarded* x-original-* x-real-* *-ip *-ipv6 *-ip-* *clientip* x-remote-* remote-* via from
  cf-* cdn-loop fastly-* cloudfront-* akamai-* x-amzn-* x-azure-* x-envoy-* x-cloud-trace-context
  x-request-id traceparent tracestate x-client-data x-http-method* x-method-override x-rewrite-url x-host
  cookie cookie2 user-agent accept-language accept-encoding dnt sec-* origin referer anonpass-* x-anonpass-*
  host connection keep-alive proxy-* te trailer transfer-encoding upgrade expect content-length`
  .trim()
  .split(/\s+/);

/** CGI and its heirs read an underscore in a header's name as a hyphen. */
export const hyphenated = (name: string): string => name.replaceAll('_', '-');

export function isProtectedHeader(name: string): boolean {
  return matchesAnyName(PROTECTED_HEADERS, hyphenated(name));
}

export function allowsMethod(site: SiteRules, method: string): boolean {
  return USUAL_METHODS.includes(method) || site.methods.includes(method);
}

/** Whether the site asks for a header of the browser's beyond the gateway's uniform set. */
export function passesRequestHeader(site: SiteRules, name: string): boolean {
  return (
    matchesAnyName(site.requestHeaders, name) &&
    !matchesAnyName(site.blockedRequestHeaders, name) &&
    !isProtectedHeader(name)
  );
}

export function passesCookie(site: SiteRules, name: string): boolean {
  return site.passCookies.some((pattern) => matchesWildcard(pattern, name));
}

/** The `name=value` pairs to add to the Cookie header of a request. */
export function fixedCookiesFor(site: SiteRules, url: URL): string[] {
  return site.fixedCookies
    .filter(({ domain }) => !domain || isWithin(url.hostname, parseDomain(domain)?.hostname ?? domain))
    .filter(({ path }) => `${url.pathname}/`.startsWith(path.replace(/\/?$/, '/')))
    .map(({ name, value }) => `${name}=${value}`);
}
