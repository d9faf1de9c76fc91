/// <reference types="chrome" />
/** Chromium has one proxy setting for the whole profile, and sends no SOCKS username. */
import { Refusal } from '../../background/refusal.ts';
import { isWithin } from '../../background/scope.ts';
import { calledScope, type Service } from '../../background/service.ts';

/** A script that names no other way for a service's hosts, so they are unreachable while the proxy is. */
export function proxyScript(services: readonly Service[]): string | undefined {
  const routes = services.flatMap((service) => {
    const { socks } = service.preferences;
    return socks
      ? calledScope(service).map((zone) => ({ ...zone, via: `SOCKS5 ${socks.host}:${socks.port}` }))
      : [];
  });
  if (routes.length === 0) return undefined;
  return `function FindProxyForURL(url, host) {
    for (const route of ${JSON.stringify(routes)}) {
      if (host === route.host || (route.subdomains && host.endsWith('.' + route.host))) return route.via;
    }
    return 'DIRECT';
  }`;
}

export function setProxyScript(data: string | undefined): Promise<void> {
  const { settings } = chrome.proxy;
  if (data === undefined) return settings.clear({ scope: 'regular_only' });
  return settings.set({
    scope: 'regular_only',
    value: { mode: 'pac_script', pacScript: { data, mandatory: true } },
  });
}

function isNeverProxied(host: string): boolean {
  return isWithin(host, 'localhost') || /^(127\.[\d.]+|169\.254\.[\d.]+|\[::1\]|\[fe80:.*)$/.test(host);
}

export async function checkProxy(service: Service): Promise<void> {
  if (calledScope(service).some((zone) => isNeverProxied(zone.host))) {
    throw new Refusal('proxy_unavailable', 'This browser never uses a proxy for a service on this computer.');
  }
  const { levelOfControl, value } = await chrome.proxy.settings.get({});
  if (levelOfControl === 'controlled_by_this_extension') return;
  if (levelOfControl !== 'controllable_by_this_extension' || !['direct', 'system'].includes(value.mode)) {
    throw new Refusal('proxy_unavailable', "Something else has set this browser's proxy.");
  }
}
