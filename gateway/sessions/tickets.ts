/** Checks the server's tickets. fast-jwt does it in one step, where jose would go through Web Crypto's threads. */
import { createPublicKey, type JsonWebKey } from 'node:crypto';
import { createDecoder, createVerifier } from 'fast-jwt';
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

const Header = z.object({ typ: z.enum([TICKET_TYPE, ARTICLE_TICKET_TYPE]), kid: z.string() });

const SigningKey = z.object({
  kty: z.literal('EC'),
  crv: z.literal('P-256'),
  x: z.string(),
  y: z.string(),
  alg: z.optional(z.literal(TICKET_ALGORITHM)),
  use: z.optional(z.literal('sig')),
});

/** Gives the payload, or throws. */
type Check = (ticket: string) => unknown;

/** A key of another kind, which a later server may publish, verifies nothing and spoils nothing. */
function checkFor(jwk: JsonWebKey): Check | undefined {
  try {
    const key = createPublicKey({ key: z.parse(SigningKey, jwk), format: 'jwk' });
    return createVerifier({
      key: key.export({ format: 'pem', type: 'spki' }),
      algorithms: [TICKET_ALGORITHM],
      // The gateway has a clock of its own.
      ignoreExpiration: true,
      ignoreNotBefore: true,
    });
  } catch {
    return undefined;
  }
}

const decode = createDecoder({ complete: true });

function signedClaims(ticket: string, checks: ReadonlyMap<string, Check | undefined>): Claims | undefined {
  try {
    const { header, signature } = decode(ticket) as { header: unknown; signature: string };
    const { typ, kid } = z.parse(Header, header);
    const check = checks.get(kid);
    if (check === undefined || !isBase64url(signature)) return undefined;
    // The signed `typ` decides, and claims of the other kind are dropped.
    return z.parse(typ === TICKET_TYPE ? TicketClaims : ArticleClaims, check(ticket));
  } catch {
    return undefined;
  }
}

export function ticketVerifier(issuer: string, ticketKeys: Descriptor['ticketKeys']): TicketVerifier {
  const checks = new Map(ticketKeys.keys.map((jwk) => [jwk.kid, checkFor(jwk)]));
  return (ticket, nowMs) => {
    const claims = signedClaims(ticket, checks);
    if (claims?.iss !== issuer)
      throw new AnonPassError('bad_ticket', "This is not a ticket signed by the service's server.");
    if (claims.exp * 1000 <= nowMs) throw new AnonPassError('bad_ticket', 'The ticket has expired.');
    return claims;
  };
}
