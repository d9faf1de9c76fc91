/** Settings as people type them. */
import type { Settings } from '../../views.ts';

type Socks = NonNullable<Settings['socks']>;

/** The entries of a list of addresses, which may themselves hold commas. */
export function splitAddresses(text: string): string[] {
  return text.split(/[,;]?\s+|[,;](?=https?:|$)/i).filter(Boolean);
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
