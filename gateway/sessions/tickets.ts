/**
 * Checks the server's tickets. Every session brings one in every epoch, and going through Web Crypto,
 * as jose does, costs several times the signature. A ticket has one algorithm and no optional parts.
 */
import { createPublicKey, verify, type JsonWebKey, type KeyObject } from 'node:crypto';
import * as z from 'zod/mini';
import { isBase64url } from '../../protocol/base64url.ts';
import { ARTICLE_TICKET_TYPE, ArticleClaims } from '../../protocol/credits.ts';
import type { Descriptor } from '../../protocol/descriptor.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { TICKET_ALGORITHM, TICKET_TYPE, TicketClaims } from '../../protocol/tickets.ts';

export type Claims = TicketClaims | ArticleClaims;

/**
 * Throws `bad_ticket` if the ticket is forged, from another issuer or expired.
 * `nbf` is left to the caller, since an early ticket may still extend a session.
 */
export type TicketVerifier = (ticket: string, nowMs: number) => Claims;

const Header = z.object({
  alg: z.literal(TICKET_ALGORITHM),
  typ: z.enum([TICKET_TYPE, ARTICLE_TICKET_TYPE]),
  kid: z.string(),
  // It would name extensions that must be understood, and none is.
  crit: z.optional(z.never()),
});

const SigningKey = z.object({
  kty: z.literal('EC'),
  crv: z.literal('P-256'),
  x: z.string(),
  y: z.string(),
  alg: z.optional(z.literal(TICKET_ALGORITHM)),
  use: z.optional(z.literal('sig')),
});

/** A key of another kind, which a later server may publish, verifies nothing and spoils nothing. */
function importKey(jwk: JsonWebKey): KeyObject | undefined {
  try {
    return createPublicKey({ key: z.parse(SigningKey, jwk), format: 'jwk' });
  } catch {
    return undefined;
  }
}

const bytesOf = (part: string): Buffer => Buffer.from(part, 'base64url');
const jsonOf = (part: string): unknown => JSON.parse(bytesOf(part).toString());

function signedClaims(ticket: string, keys: ReadonlyMap<string, KeyObject | undefined>): Claims | undefined {
  const parts = ticket.split('.');
  if (parts.length !== 3 || !parts.every(isBase64url)) return undefined;
  const [header, payload, signature] = parts as [string, string, string];
  try {
    const { typ, kid } = z.parse(Header, jsonOf(header));
    const key = keys.get(kid);
    const signed = Buffer.from(`${header}.${payload}`);
    if (!key || !verify('sha256', signed, { key, dsaEncoding: 'ieee-p1363' }, bytesOf(signature)))
      return undefined;
    // The signed `typ` decides, and claims of the other kind are dropped.
    return z.parse(typ === TICKET_TYPE ? TicketClaims : ArticleClaims, jsonOf(payload));
  } catch {
    return undefined;
  }
}

export function ticketVerifier(issuer: string, ticketKeys: Descriptor['ticketKeys']): TicketVerifier {
  const keys = new Map(ticketKeys.keys.map((jwk) => [jwk.kid, importKey(jwk)]));
  return (ticket, nowMs) => {
    const claims = signedClaims(ticket, keys);
    if (claims?.iss !== issuer)
      throw new AnonPassError('bad_ticket', "This is not a ticket signed by the service's server.");
    if (claims.exp * 1000 <= nowMs) throw new AnonPassError('bad_ticket', 'The ticket has expired.');
    return claims;
  };
}
