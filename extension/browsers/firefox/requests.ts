/** What happens to each request in Firefox, which asks the background and says which container is asking. */
import type browser from 'webextension-polyfill';
import { hasPass } from '../../background/credits/holding.ts';
import { priceOf } from '../../background/credits/prices.ts';
import { admitsPages, type Service } from '../../background/service.ts';
import { holdAddress } from '../../background/tabs.ts';
import type { Settings } from '../../views.ts';
import type { HeaderChanges } from '../headers.ts';

type Request = browser.WebRequest.OnBeforeRequestDetailsType;
type Headers = browser.WebRequest.HttpHeaders;

export function decide(service: Service, request: Request): browser.WebRequest.BlockingResponse {
  const { open, identity } = service;
  const inside = open && request.cookieStoreId === identity?.container;
  if (request.type !== 'main_frame') return { cancel: !inside };
  const known = inside && identity?.tabs.includes(request.tabId);
  const admitted = hasPass(service, request.url) || (admitsPages(service) && !priceOf(service, request.url));
  // A form that is held loses what was typed into it.
  if (known && (admitted || request.method === 'POST')) return {};
  return { redirectUrl: holdAddress(request.url) };
}

export function changeHeaders(headers: Headers = [], changes: HeaderChanges): Headers {
  const kept = headers.filter(({ name }) => !Object.hasOwn(changes, name.toLowerCase()));
  return [
    ...kept,
    ...Object.entries(changes).flatMap(([name, value]) => (value === null ? [] : { name, value })),
  ];
}

/** Tor keeps streams with different usernames on different circuits. The closing `null` forbids any fallback. */
export function socksRoute({ host, port }: NonNullable<Settings['socks']>, username: string): unknown[] {
  const address = { host: host.replace(/^\[|\]$/g, ''), port };
  return [{ type: 'socks', ...address, username, password: username, proxyDNS: true }, null];
}
