/** Keeps a page to the gateway's names and the hosts that the operator allows. */
import type { Route } from '../sites/index.ts';
import { matchesWildcard } from '../sites/wildcard.ts';
import type { Links } from './links.ts';

/** Browsers act on these without asking the Content-Security-Policy. */
const UNPOLICED_HINT = /(^|\s)(preconnect|dns-prefetch|prerender)(\s|$)/i;

function allowedSources(host: string): string[] {
  // Without a scheme a source would take the page's, and would never match a WebSocket.
  return host.includes('://') ? [host] : [host, `wss://${host}`];
}

/** A second policy beside the site's own. It limits only where things come from, and browsers enforce both. */
function confiningPolicy(links: Links): string {
  const { host } = links.directory.gateway;
  const hosts = [
    "'self'",
    links.directory.gateway.origin,
    `${links.proxiedScheme('http')}://*.${host}`,
    `${links.proxiedScheme('ws')}://*.${host}`,
    ...links.page.site.allowHosts.flatMap(allowedSources),
  ].join(' ');
  return `default-src ${hosts} data: blob: 'unsafe-inline' 'unsafe-eval'; form-action ${hosts}`;
}

/**
 * Chromium checks this list before it opens any connection, where it checks a policy only before a request.
 * It covers links as well as frames. A pattern for http or https also covers that host's WebSockets.
 */
function connectionAllowlist(links: Links): string {
  const { origin, protocol, host } = links.directory.gateway;
  const allowed = links.page.site.allowHosts.flatMap((each) =>
    each.includes('://') ? each.replace(/^ws/i, 'http') : [`https://${each}`, `${protocol}//${each}`],
  );
  const patterns = new Set([origin, `${protocol}//*.${host}`, ...allowed]);
  return `(response-origin ${[...patterns].map((pattern) => `"${pattern}"`).join(' ')});redirects=allow`;
}

interface Confinement {
  readonly policy: string;
  readonly allowlist: string;
}

const confinements = new WeakMap<Route, Confinement>();

export function confinementOf(links: Links): Confinement {
  let found = confinements.get(links.page);
  if (found === undefined) {
    found = { policy: confiningPolicy(links), allowlist: connectionAllowlist(links) };
    confinements.set(links.page, found);
  }
  return found;
}

/** Whether a confined page must be kept from an upstream URL. */
export function isOutOfBounds(url: URL | null, links: Links): boolean {
  const { confine, allowHosts } = links.page.site;
  if (!confine || (url && (!url.host || links.isProxied(url)))) return false;
  const allowed = allowHosts.map((host) => host.replace(/^\w+:\/\//, '').toLowerCase());
  return !url || !allowed.some((pattern) => matchesWildcard(pattern, url.host));
}

export function isUnpolicedHint(rel: string): boolean {
  return UNPOLICED_HINT.test(rel);
}
