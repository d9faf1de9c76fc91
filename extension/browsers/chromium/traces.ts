/// <reference types="chrome" />
/** Chromium erases by exact origin, and a gateway has any number of them. So each one that is used is noted. */
import { covers } from '../../background/scope.ts';
import type { Service } from '../../background/service.ts';
import { Shelf } from '../../background/storage.ts';
import { hiddenCookies, removeCookies } from './cookies.ts';

const touched = new Shelf<string[]>('origins');
const noted = new Set<string>();

export async function noteOrigin(service: Service, url: string): Promise<void> {
  const { origin } = new URL(url.replace(/^ws/, 'http'));
  if (noted.has(origin)) return;
  noted.add(origin);
  await touched.update(service.server, (origins = []) => [...new Set([...origins, origin])]);
}

export async function forgetOrigins(service: Service): Promise<void> {
  noted.clear();
  await touched.set(service.server, undefined);
}

export async function wipe(service: Service): Promise<void> {
  const { server, scope, subscription } = service;
  const listed = subscription.gateways.flatMap((gateway) =>
    [gateway, ...gateway.sites].map(({ origin }) => origin),
  );
  const used = await touched.get(server);
  const [first, ...rest] = new Set([...listed.filter((origin) => covers(scope, origin)), ...(used ?? [])]);
  if (first === undefined) return;
  const origins: [string, ...string[]] = [first, ...rest];
  // A worker from before the subscription could write again what is erased next.
  await chrome.browsingData.remove({ origins }, { serviceWorkers: true });
  await chrome.browsingData.remove(
    { origins },
    {
      cache: true,
      cacheStorage: true,
      fileSystems: true,
      indexedDB: true,
      localStorage: true,
      // This takes the cookies of the whole registrable domain, so it is used only when some cannot be seen.
      cookies: !service.permitted || (await hiddenCookies(scope)) !== undefined,
    },
  );
  await removeCookies(scope);
}
