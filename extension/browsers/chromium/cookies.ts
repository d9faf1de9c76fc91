/// <reference types="chrome" />
/**
 * Chromium has one cookie jar. The reader's own cookies for a service's hosts are taken out of it for the
 * length of an identity, and put back afterwards.
 */
import { SESSION_COOKIE } from '../../../protocol/http.ts';
import {
  cookiePatterns,
  hasHost,
  isWithin,
  parentsOf,
  type Scope,
  type Zone,
} from '../../background/scope.ts';
import type { Service } from '../../background/service.ts';
import { Shelf } from '../../background/storage.ts';
import type { ServiceView } from '../../views.ts';

type Cookie = chrome.cookies.Cookie;

const setAside = new Shelf<Cookie[]>('cookies');

/** The browser lists a cookie only to an extension that has access to the cookie's own domain and scheme. */
export async function hiddenCookies(scope: Scope): Promise<ServiceView['sharedCookies']> {
  const parents = scope.flatMap(parentsOf).sort((a, b) => a.length - b.length);
  const patterns = cookiePatterns(scope);
  if (await chrome.permissions.contains({ origins: patterns })) return undefined;
  return { domain: parents[0] ?? scope[0]?.host ?? '', patterns };
}

function reaches({ domain, hostOnly }: Cookie, zone: Zone): boolean {
  const host = domain.replace(/^\./, '');
  return hasHost(zone, host) || (!hostOnly && isWithin(zone.host, host));
}

async function cookiesFor(scope: Scope): Promise<Cookie[]> {
  const cookies = await chrome.cookies.getAll({ partitionKey: {} });
  return cookies.filter((cookie) => scope.some((zone) => reaches(cookie, zone)));
}

function write(cookie: Cookie, expirationDate = cookie.expirationDate): Promise<unknown> {
  const { domain, hostOnly, name, value, path, secure, httpOnly, sameSite, partitionKey } = cookie;
  const url = `${secure ? 'https' : 'http'}://${domain.replace(/^\./, '')}/`;
  const attributes = { name, value, path, secure, httpOnly, sameSite, partitionKey, expirationDate };
  return chrome.cookies.set({ url, ...(!hostOnly && { domain }), ...attributes });
}

/** `cookies.remove` would also take every namesake that the address matches. */
export async function removeCookies(scope: Scope): Promise<void> {
  await Promise.allSettled((await cookiesFor(scope)).map((cookie) => write(cookie, 1)));
  if ((await cookiesFor(scope)).length > 0) throw new Error('A cookie could not be removed.');
}

/**
 * Sees hidden cookies too. Chromium attaches cookies to a request before it looks at the port,
 * and it refuses port 1 without touching the network.
 */
async function wouldSendCookies({ protocol, host }: Zone): Promise<boolean> {
  const url = `${protocol}//${host}:1/`;
  let sends = false;
  let ended = (): void => {};
  const failed = new Promise<void>((resolve) => (ended = resolve));
  const look = ({ requestHeaders = [] }: chrome.webRequest.OnSendHeadersDetails): void => {
    sends = requestHeaders.some(({ name }) => name.toLowerCase() === 'cookie');
  };
  const { onSendHeaders, onErrorOccurred } = chrome.webRequest;
  onSendHeaders.addListener(look, { urls: [url] }, ['requestHeaders', 'extraHeaders']);
  onErrorOccurred.addListener(ended, { urls: [url] });
  // The browser has taken the listeners on once it has answered a later call.
  await chrome.permissions.getAll();
  await fetch(url, { credentials: 'include' }).catch(() => undefined);
  await Promise.race([failed, new Promise((resolve) => setTimeout(resolve, 2000))]);
  onSendHeaders.removeListener(look);
  onErrorOccurred.removeListener(ended);
  return sends;
}

export async function hasOrdinaryCookies(scope: Scope): Promise<boolean> {
  if ((await cookiesFor(scope)).length > 0) return true;
  return (await Promise.all(scope.map(wouldSendCookies))).includes(true);
}

/** If an identity was cut short before it put them back, the cookies already set aside are kept too. */
export async function setCookiesAside({ server, scope }: Service): Promise<void> {
  const cookies = (await cookiesFor(scope)).filter((cookie) => cookie.name !== SESSION_COOKIE);
  if (cookies.length > 0) await setAside.update(server, (earlier = []) => [...earlier, ...cookies]);
}

export async function putCookiesBack({ server }: Service): Promise<void> {
  // One that has expired, or whose host is no longer granted, cannot be put back.
  await Promise.allSettled(((await setAside.get(server)) ?? []).map((cookie) => write(cookie)));
  await setAside.set(server, undefined);
}
