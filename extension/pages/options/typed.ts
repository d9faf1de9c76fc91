/** Settings as people type them. */
import type { Settings } from '../../views.ts';

const PROXY = /^(?:socks(?:5h?)?:\/\/)?(\[[\da-f:]+\]|[\w.-]+)[: ] *(\d{1,5})\/?$/;

/** The entries of a list of addresses, which may themselves hold commas. */
export function splitAddresses(text: string): string[] {
  return text.split(/[,;]?\s+|[,;](?=https?:|$)/i).filter(Boolean);
}

/** `host:port`, with or without a SOCKS 5 scheme. Blank is no proxy, and anything else is `undefined`. */
export function readProxy(text: string): Settings['socks'] | undefined {
  if (text.trim() === '') return null;
  const address = text.trim().toLowerCase();
  const [, host, digits] = PROXY.exec(address) ?? [];
  const port = Number(digits);
  return host !== undefined && port >= 1 && port <= 65_535 ? { host, port } : undefined;
}
