/** What a reader types or pastes in order to subscribe. */

export interface Invitation {
  readonly server?: string | undefined;
  readonly code?: string | undefined;
}

/**
 * Reads the fragment of a subscription link, `…#server=…&code=…`. Without `server`, a web link
 * stands for the service at its own origin.
 */
export function readInvitation(link: string): Invitation {
  const [address = '', fragment] = link.trim().split('#');
  const fields = new URLSearchParams(fragment);
  const code = fields.get('code') ?? undefined;
  const own = code !== undefined && /^https?:/i.test(address) ? serverOrigin(address) : undefined;
  return { server: fields.get('server') ?? own, code };
}

/** The origin that a typed address means, if any. Plain HTTP is assumed only for this machine. */
export function serverOrigin(typed: string): string | undefined {
  const text = typed.trim();
  const hasScheme = text.includes('://');
  const address = hasScheme ? text : `https://${text}`;
  if (!URL.canParse(address)) return undefined;
  const url = new URL(address);
  if (!/^https?:$/.test(url.protocol) || !/^([\w.-]+|\[.*\])$/.test(url.hostname)) return undefined;
  if (!hasScheme && /(^|\.)localhost$|^127(\.\d+){3}$|^\[::1\]$/.test(url.hostname)) url.protocol = 'http:';
  return url.origin;
}
