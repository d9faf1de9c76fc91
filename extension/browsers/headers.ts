/** The headers that are changed on a service's requests and answers, in both browsers. */
import { hostsOf, type Scope } from '../background/scope.ts';

/** A header's new value, or `null` to remove it. */
export type HeaderChanges = Readonly<Record<string, string | null>>;

const CLIENT_HINTS = [
  'sec-ch-ua',
  ...['arch', 'bitness', 'form-factors', 'mobile', 'model', 'wow64'].map((hint) => `sec-ch-ua-${hint}`),
  ...['full-version', 'full-version-list', 'platform', 'platform-version'].map((hint) => `sec-ch-ua-${hint}`),
  ...['color-scheme', 'reduced-motion', 'reduced-transparency'].map((hint) => `sec-ch-prefers-${hint}`),
  ...['device-memory', 'dpr', 'viewport-width', 'width'].flatMap((hint) => [hint, `sec-ch-${hint}`]),
  'sec-ch-viewport-height',
  'downlink',
  'ect',
  'rtt',
  'save-data',
];

/** The engine and its major version stay, because sites need them and the TLS handshake shows them anyway. */
function commonUserAgent(real: string): string {
  const system = 'Mozilla/5.0 (Windows NT 10.0; Win64; x64';
  const firefox = /Firefox\/(\d+)/.exec(real)?.[1];
  if (firefox) return `${system}; rv:${firefox}.0) Gecko/20100101 Firefox/${firefox}.0`;
  const chrome = /Chrome\/(\d+)/.exec(real)?.[1] ?? '140';
  return `${system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/${chrome}.0.0.0 Safari/537.36`;
}

export function evenHeaders(): HeaderChanges {
  return {
    'user-agent': commonUserAgent(navigator.userAgent),
    'accept-language': 'en-US,en;q=0.9',
    ...Object.fromEntries(['dnt', 'sec-gpc', ...CLIENT_HINTS].map((name) => [name, null])),
  };
}

/** For the extension's own calls. In Firefox their `Origin` is unique to the profile. */
export function channelHeaders(): HeaderChanges {
  return { ...evenHeaders(), origin: null, referer: null };
}

/**
 * A service worker would answer navigations before they could be held, with pages that lack the policy below.
 * None can register when the scope allowed to it is on another origin.
 */
export const ANSWER_HEADERS: HeaderChanges = { 'service-worker-allowed': 'https://none.invalid/' };

/** A Content-Security-Policy, added to the site's own, that lets a page load nothing from outside the service. */
export function confinement(scope: Scope): string {
  const hosts = scope.flatMap((zone) =>
    [...new Set([zone.host, hostsOf(zone)])].map((host) => ({ zone, host })),
  );
  const sources = hosts.flatMap(({ zone: { protocol }, host }) =>
    [protocol, protocol.replace('http', 'ws')].map((scheme) => `${scheme}//${host}:*`),
  );
  return `default-src 'self' ${sources.join(' ')} data: blob: 'unsafe-inline' 'unsafe-eval'`;
}
