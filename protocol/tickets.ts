/** A ticket is the server's word to a gateway that a binding is admitted for a time: a JWT under ES256. */
import { createLocalJWKSet, jwtVerify, type JWTVerifyResult } from 'jose';
import * as z from 'zod/mini';
import { ARTICLE_TICKET_TYPE, ArticleClaims } from './credits.ts';
import type { Descriptor } from './descriptor.ts';
import { AnonPassError } from './errors.ts';
import { Bytes } from './http.ts';

export const TICKET_ALGORITHM = 'ES256';
export const TICKET_TYPE = 'anonpass+jwt';

export const TicketClaims = z.object({
  /** The server's origin. */
  iss: z.string(),
  /** The binding: SHA-256 of the session's secret. */
  sub: Bytes.check(z.length(43)),
  /** Unix seconds: the start of the request's first epoch, and the end of its last. */
  nbf: z.int(),
  exp: z.int(),
  /** The request's first token: its keyId, its index in decimal, and the point. */
  key: Bytes,
  idx: z.string().check(z.regex(/^\d{1,20}$/)),
  tok: Bytes,
});
export type TicketClaims = z.infer<typeof TicketClaims>;

/**
 * Throws `bad_ticket` if the ticket is forged, from another issuer or expired.
 * `nbf` is left to the caller, since an early ticket may still extend a session.
 */
export type TicketVerifier = (ticket: string, nowMs: number) => Promise<TicketClaims | ArticleClaims>;

/** The signed `typ` decides, and claims of the other kind are dropped. */
function claimsOf({ protectedHeader: { typ }, payload }: JWTVerifyResult): TicketClaims | ArticleClaims {
  if (typ === TICKET_TYPE) return z.parse(TicketClaims, payload);
  if (typ === ARTICLE_TICKET_TYPE) return z.parse(ArticleClaims, payload);
  throw new TypeError('Not a kind of ticket.');
}

export function ticketVerifier(issuer: string, ticketKeys: Descriptor['ticketKeys']): TicketVerifier {
  const keys = createLocalJWKSet(ticketKeys);
  // jose has one tolerance for both `nbf` and `exp`, so it checks neither.
  const options = { issuer, algorithms: [TICKET_ALGORITHM], clockTolerance: Number.MAX_SAFE_INTEGER };
  return async (ticket, nowMs) => {
    const claims = await jwtVerify(ticket, keys, options)
      .then(claimsOf)
      .catch((cause: unknown) => {
        throw new AnonPassError('bad_ticket', "This is not a ticket signed by the service's server.", {
          cause,
        });
      });
    if (claims.exp * 1000 <= nowMs) throw new AnonPassError('bad_ticket', 'The ticket has expired.');
    return claims;
  };
}
