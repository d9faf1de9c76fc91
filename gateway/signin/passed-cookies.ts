/** The cookies that the operator lets through, by name, between a site and the reader's browser. */
import { Cookie } from 'tough-cookie';
import { SESSION_COOKIE } from '../../protocol/http.ts';
import type { Jar } from './jar.ts';
import type { SignInSite } from './site.ts';

/**
 * Tells whether a `name=value` pair, or a Set-Cookie line, passes. Whatever the settings say, the session's
 * secret does not, nor does a cookie of a pooled account, with which a reader could walk away.
 */
export function passingRule(site: SignInSite, accountJar: Jar): (pair: string) => boolean {
  return (pair) => {
    const name = /^([^=;]+)=/.exec(pair)?.[1]?.trim();
    if (!name || name.toLowerCase() === SESSION_COOKIE) return false;
    return site.passesCookie(name) && !accountJar.some(({ key }) => key === name);
  };
}

/** Without its domain the cookie stays with one proxied host, and without its lifetime it is not kept on disk. */
export function forBrowser(setCookie: string): string {
  const isDeletion = (Cookie.parse(setCookie)?.TTL() ?? 0) <= 0;
  const [pair, ...attributes] = setCookie.split(';');
  const dropped = isDeletion ? /^\s*domain\s*=/i : /^\s*(domain|expires|max-age)\s*=/i;
  return [pair, ...attributes.filter((attribute) => !dropped.test(attribute))].join(';');
}
