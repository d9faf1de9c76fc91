import browser from 'webextension-polyfill';
import { SESSION_COOKIE } from '../../protocol/http.ts';
import type { Zone } from '../background/scope.ts';

/** The cookie has no expiry date, so it is gone when the browser closes. */
export async function setSessionCookie(
  zone: Zone,
  secret: string,
  place: { secure: boolean; storeId?: string | undefined },
): Promise<void> {
  await browser.cookies.set({
    url: `${zone.protocol}//${zone.host}/`,
    ...(zone.subdomains && { domain: zone.host }),
    name: SESSION_COOKIE,
    value: secret,
    path: '/',
    httpOnly: true,
    sameSite: 'lax',
    ...place,
  });
}
