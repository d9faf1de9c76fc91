import { SignJWT, type JWTPayload } from 'jose';
import { TICKET_ALGORITHM, TICKET_TYPE } from '../protocol/tickets.ts';
import type { TicketKey } from './keys/keyring.ts';

export function signTicket(key: TicketKey, claims: JWTPayload, type: string = TICKET_TYPE): Promise<string> {
  return new SignJWT(claims)
    .setProtectedHeader({ alg: TICKET_ALGORITHM, typ: type, kid: key.kid })
    .sign(key.privateKey);
}
