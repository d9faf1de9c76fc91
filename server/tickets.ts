/** Every login and re-up signs a ticket. Going through Web Crypto, as jose does, costs several times the signature. */
import { sign } from 'node:crypto';
import { TICKET_ALGORITHM, TICKET_TYPE } from '../protocol/tickets.ts';
import type { TicketKey } from './keys/keyring.ts';

const part = (json: object): string => Buffer.from(JSON.stringify(json)).toString('base64url');

/** A JWT in compact form. */
export function signTicket(key: TicketKey, claims: object, type: string = TICKET_TYPE): string {
  const signed = `${part({ alg: TICKET_ALGORITHM, typ: type, kid: key.kid })}.${part(claims)}`;
  const signature = sign('sha256', Buffer.from(signed), { key: key.privateKey, dsaEncoding: 'ieee-p1363' });
  return `${signed}.${signature.toString('base64url')}`;
}
