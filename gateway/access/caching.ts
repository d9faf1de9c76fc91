/** Keeps what a session was given out of every cache that another reader could draw on. */
import type { OutgoingHttpHeaders } from 'node:http';

/** Headers that CDNs and reverse proxies obey in preference to Cache-Control. */
export const SHARED_CACHE_HEADER = /^(.+-cache-control|surrogate-control|edge-control|x-accel-expires)$/;
/** `private="field"` would leave the rest of the answer shareable, so it is replaced too. */
const FOR_SHARED_CACHES = /^(public|private|s-maxage|proxy-revalidate)\b/i;

export function privateCacheControl(value: OutgoingHttpHeaders[string]): string {
  if (value === undefined) return 'private';
  const directives = String(value).match(/(?:[^,"]|"[^"]*")+/g) ?? [];
  const kept = directives.map((text) => text.trim()).filter((text) => text && !FOR_SHARED_CACHES.test(text));
  return ['private', ...kept].join(', ');
}
