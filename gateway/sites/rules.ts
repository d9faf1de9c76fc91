/**
 * Which site, if any, an upstream origin belongs to. In order of precedence:
 *
 * 1. any site's `neverProxy` belongs to none, and no domain rule covers the gateway's own names;
 * 2. a site's `url`, then a site's `hosts`;
 * 3. a host that is listed only with the other scheme;
 * 4. the longest domain.
 *
 * Between equals, the earlier site wins.
 */
import { isAddress, isHostname, isWithin, originsOf, parseDomain, parseHost } from './hosts.ts';
import type { SiteRules } from './settings.ts';
import { matchesAnyName } from './wildcard.ts';

export interface Match<Site> {
  readonly site: Site;
  /** The origin to fetch from. */
  readonly upstream: string;
  /** The operator did not name this host, so it must not be allowed to resolve to a private address. */
  readonly byDomainRule: boolean;
}

function partsOf({ protocol, hostname, port }: URL): { protocol: string; hostname: string; port: string } {
  return { protocol, hostname: hostname.replace(/\.$/, ''), port: port && `:${port}` };
}

export class HostRules<Site extends SiteRules> {
  readonly #hosts = new Map<string, Site>();
  readonly #domains = new Map<string, Site>();
  readonly #neverWithin = new Set<string>();
  readonly #neverMatching: string[] = [];
  readonly #gatewayHostname: string;

  constructor(sites: readonly Site[], gatewayHostname: string) {
    const add = (to: Map<string, Site>, site: Site, rule: ReturnType<typeof parseHost>): void => {
      for (const origin of rule ? originsOf(rule) : []) if (!to.has(origin)) to.set(origin, site);
    };
    for (const site of sites) add(this.#hosts, site, parseHost(new URL(site.url).origin));
    for (const site of sites) {
      for (const host of site.hosts) add(this.#hosts, site, parseHost(host));
      for (const domain of site.domains) add(this.#domains, site, parseDomain(domain));
    }
    for (const host of sites.flatMap((site) => site.neverProxy)) {
      if (host.includes('*')) this.#neverMatching.push(host);
      else this.#neverWithin.add(host.toLowerCase());
    }
    this.#gatewayHostname = gatewayHostname;
  }

  /** Every origin that is named outright. */
  listed(): Iterable<string> {
    return this.#hosts.keys();
  }

  /** Whether any rule names a host under `domain`. */
  reachesUnder(domain: string): boolean {
    const hostnameOf = (origin: string): string => origin.replace(/^\w+:\/\/|:\d+$/g, '');
    for (const origin of this.#domains.keys()) {
      if (isWithin(domain, hostnameOf(origin)) || isWithin(hostnameOf(origin), domain)) return true;
    }
    return [...this.#hosts.keys()].some((origin) => hostnameOf(origin).endsWith(`.${domain}`));
  }

  match(url: URL): Match<Site> | undefined {
    const { protocol, hostname, port } = partsOf(url);
    if (protocol !== 'http:' && protocol !== 'https:') return undefined;
    const match = this.#matchHost(protocol, hostname, port) ?? this.matchDomain(url);
    if (!match) return undefined;
    const isOwn = !isAddress(hostname) && isWithin(hostname, this.#gatewayHostname);
    const withPort = `${hostname}:${url.port || (protocol === 'http:' ? 80 : 443)}`;
    const isBarred = this.#isBarred(hostname) || this.#isBarred(withPort);
    return isBarred || (isOwn && match.byDomainRule) ? undefined : match;
  }

  #isBarred(host: string): boolean {
    const isListed = host
      .split('.')
      .some((_, from, parts) => this.#neverWithin.has(parts.slice(from).join('.')));
    return isListed || matchesAnyName(this.#neverMatching, host);
  }

  #matchHost(protocol: string, hostname: string, port: string): Match<Site> | undefined {
    const upstream = `${protocol}//${hostname}${port}`;
    const site = this.#hosts.get(upstream);
    if (site) return { site, upstream, byDomainRule: false };
    // Old links say http, and old sites move to https. Either way the request goes out encrypted.
    const other = port
      ? undefined
      : this.#hosts.get(`${protocol === 'http:' ? 'https' : 'http'}://${hostname}`);
    return other && { site: other, upstream: `https://${hostname}`, byDomainRule: false };
  }

  /** By domain rules alone. */
  matchDomain(url: URL): Match<Site> | undefined {
    const { protocol, hostname, port } = partsOf(url);
    if (!isHostname(hostname)) return undefined;
    for (let domain = hostname; domain.includes('.'); domain = domain.slice(domain.indexOf('.') + 1)) {
      const site = this.#domains.get(`${protocol}//${domain}${port}`);
      if (site) return { site, upstream: `${protocol}//${hostname}${port}`, byDomainRule: true };
    }
    return undefined;
  }
}
