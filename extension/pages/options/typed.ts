/** Settings as people type them. */
import type { Settings } from '../../views.ts';
import { serverOrigin } from '../shared/invitation.ts';

type Socks = NonNullable<Settings['socks']>;

/** Addresses, one to a line or in a list. `rejected` is the first entry that is none. */
export function readMirrors(text: string): { mirrors: string[]; rejected?: string } {
  const mirrors = new Set<string>();
  for (const entry of text.split(/[,;]?\s+|[,;](?=https?:|$)/i).filter(Boolean)) {
    const origin = serverOrigin(entry);
    if (origin === undefined) return { mirrors: [], rejected: entry };
    const { pathname, search } = new URL(entry.includes('://') ? entry : `https://${entry}`);
    mirrors.add(origin + (pathname === '/' ? '' : pathname) + search);
  }
  return { mirrors: [...mirrors] };
}

/** `host:port`, with or without a SOCKS 5 scheme. Blank is no proxy, and anything else is `undefined`. */
export function readProxy(text: string): Socks | null | undefined {
  if (text.trim() === '') return null;
  const match = /^(?:socks(?:5h?)?:\/\/)?(?:\[([\da-f:.]+)\]|([\w.-]+))[: ] *(\d{1,5})\/?$/.exec(
    text.trim().toLowerCase(),
  );
  const [host, port] = [match?.[1] ?? match?.[2], Number(match?.[3])];
  return host !== undefined && port >= 1 && port <= 65_535 ? { host, port } : undefined;
}

export function proxyText({ host, port }: Socks): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
