/** What an operator should look at in sites that were imported whole. */
import { isAddress, isWithin, originsOf, parseDomain, parseHost } from '../sites/hosts.ts';
import { HostRules } from '../sites/rules.ts';
import type { SiteRules } from '../sites/settings.ts';

/** Asks the gateway's own rules who gets each host and domain, so the warning cannot disagree with them. */
function overlapsOf(site: SiteRules, rules: HostRules<SiteRules>): string[] {
  const hosts = [new URL(site.url).origin, ...site.hosts].flatMap((host) => parseHost(host) ?? []);
  const domains = site.domains.flatMap((domain) => parseDomain(domain) ?? []);
  const warnings = hosts.flatMap(originsOf).flatMap((origin) => {
    const url = new URL(origin);
    const owner = rules.match(url)?.site;
    if (!owner) return `lists ${url.host}, but NeverProxy wins.`;
    if (owner !== site) return `and "${owner.name}" both list ${url.host}; "${owner.name}" gets it.`;
    const around = rules.matchDomain(url)?.site ?? site;
    return around === site ? [] : `gets ${url.host}, which is also in a domain of "${around.name}".`;
  });
  for (const url of domains.flatMap(originsOf).map((origin) => new URL(origin))) {
    const owner = rules.matchDomain(url)?.site ?? site;
    const parent = URL.parse(url.origin.replace(/\/\/[^.]*\./, '//'));
    const around = (parent && rules.matchDomain(parent)?.site) ?? site;
    if (owner !== site) warnings.push(`and "${owner.name}" both list ${url.host}; "${owner.name}" gets it.`);
    else if (around !== site)
      warnings.push(`gets ${url.host}, which is also in a domain of "${around.name}".`);
  }
  return warnings;
}

function risksOf(site: SiteRules): string[] {
  const local = [new URL(site.url).origin, ...site.hosts]
    .flatMap((host) => parseHost(host)?.hostname ?? [])
    .filter((hostname) => isAddress(hostname) || !hostname.includes('.') || isWithin(hostname, 'localhost'));
  const open = site.anonymousUrls.filter(
    ({ pattern, deny, optionsOnly }) => !deny && !optionsOnly && /^\.?\*/.test(pattern),
  );
  return [
    ...local.map(
      (hostname) => `lists ${hostname}, which readers will reach even if it is on your own network.`,
    ),
    ...open.map(
      ({ pattern }) => `serves ${pattern} on all its hosts without a session, and a query can match it.`,
    ),
    ...(site.passCookies.includes('*')
      ? ['passes every cookie to the browser. Name those that it needs in passCookies.']
      : []),
    ...(site.neverProxy.length > 0
      ? ['has neverProxy hosts, which pages cannot load from unless they are in allowHosts.']
      : []),
  ];
}

export function warningsFor(sites: readonly SiteRules[]): string[] {
  const rules = new HostRules(sites, 'gateway.invalid');
  return sites.flatMap((site) =>
    [...new Set([...overlapsOf(site, rules), ...risksOf(site)])].map(
      (warning) => `"${site.name}" ${warning}`,
    ),
  );
}
