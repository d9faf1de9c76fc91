/** The hosts on which a service's sites are read. Ports are left out, because cookies ignore them. */
import type { Gateway } from '../../protocol/descriptor.ts';

export interface Zone {
  readonly protocol: string;
  readonly host: string;
  /** A gateway answers for every name under its own. A publisher's own site is one host. */
  readonly subdomains: boolean;
}

export type Scope = readonly Zone[];

function isIpAddress(host: string): boolean {
  return /^(\[|[\d.]+$)/.test(host);
}

export function isWithin(host: string, domain: string): boolean {
  return host === domain || host.endsWith(`.${domain}`);
}

export function hasHost(zone: Zone, host: string): boolean {
  return zone.subdomains ? isWithin(host, zone.host) : host === zone.host;
}

export function scopeOf(gateways: readonly Gateway[]): Scope {
  const zones: Zone[] = [];
  const add = (origin: string, subdomains: boolean): void => {
    const { protocol, hostname: host } = new URL(origin);
    if (zones.some((zone) => hasHost(zone, host))) return;
    zones.push({ protocol, host, subdomains: subdomains && !isIpAddress(host) });
  };
  for (const gateway of gateways) add(gateway.origin, true);
  for (const site of gateways.flatMap((gateway) => gateway.sites)) add(site.origin, false);
  return zones;
}

export function covers(scope: Scope, url: string | undefined): boolean {
  if (url === undefined || !URL.canParse(url)) return false;
  const { protocol, hostname } = new URL(url);
  return /^(http|ws)s?:$/.test(protocol) && scope.some((zone) => hasHost(zone, hostname));
}

/** Browser rules name whole domains, so two services may not have one host under the other's. */
export function overlap(a: Scope, b: Scope): boolean {
  return a.some((one) => b.some((other) => isWithin(one.host, other.host) || isWithin(other.host, one.host)));
}

export function hostsOf(zone: Zone): string {
  return zone.subdomains ? `*.${zone.host}` : zone.host;
}

export function patternOf(zone: Zone): string {
  return `${zone.protocol}//${hostsOf(zone)}/*`;
}

/** The domains above a zone. A page can set cookies for them, and gets theirs. */
export function parentsOf({ host }: Zone): string[] {
  const labels = isIpAddress(host) ? [] : host.split('.');
  return labels.slice(1, -1).map((_label, index) => labels.slice(index + 1).join('.'));
}

/** Covers the domain and the scheme of every cookie that can reach the scope. */
export function cookiePatterns(scope: Scope): string[] {
  const hosts = new Set([...scope.flatMap(parentsOf), ...scope.map(hostsOf)]);
  return [...hosts].flatMap((host) => [`http://${host}/*`, `https://${host}/*`]);
}
