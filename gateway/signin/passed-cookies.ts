/** The cookies that the operator lets through, by name, between a site and the reader's browser. */
import { Cookie } from 'tough-cookie';
import { SESSION_COOKIE } from '../../protocol/http.ts';
import type { SignInSite } from './site.ts';

/** Neither a site nor a setting can reach the cookie that holds the session's secret. */
export function passes(site: SignInSite, pairOrLine: string): boolean {
  const name = /^([^=;]+)=/.exec(pairOrLine)?.[1]?.trim();
  return !!name && name.toLowerCase() !== SESSION_COOKIE && site.passesCookie(name);
}

export function passedUpstream(site: SignInSite, cookieHeader: string | undefined): string[] {
  return (cookieHeader ?? '')
    .split(';')
    .map((pair) => pair.trim())
    .filter((pair) => passes(site, pair));
}

/** Without its domain the cookie stays with one proxied host, and without its lifetime it is not kept on disk. */
export function forBrowser(setCookie: string): string {
  const isDeletion = (Cookie.parse(setCookie)?.TTL() ?? 0) <= 0;
  const [pair, ...attributes] = setCookie.split(';');
  const dropped = isDeletion ? /^\s*domain\s*=/i : /^\s*(domain|expires|max-age)\s*=/i;
  return [pair, ...attributes.filter((attribute) => !dropped.test(attribute))].join(';');
}
