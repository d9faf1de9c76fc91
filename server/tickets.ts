/** Every login and re-up signs a ticket. fast-jwt does it in one step, where jose would go through Web Crypto's threads. */
import { createSigner } from 'fast-jwt';
import { TICKET_ALGORITHM, TICKET_TYPE } from '../protocol/tickets.ts';
import type { TicketKey } from './keys/keyring.ts';

type Signer = (claims: object) => string;

/** For each key, by the type of ticket. */
const signers = new WeakMap<TicketKey, Record<string, Signer>>();

function newSigner({ kid, privateKey }: TicketKey, typ: string): Signer {
  const key = privateKey.export({ format: 'pem', type: 'pkcs8' });
  const header = { alg: TICKET_ALGORITHM, typ, kid };
  return createSigner({ key, algorithm: TICKET_ALGORITHM, header, noTimestamp: true });
}

export function signTicket(key: TicketKey, claims: object, type: string = TICKET_TYPE): string {
  if (!signers.has(key)) signers.set(key, {});
  return (signers.get(key)![type] ??= newSigner(key, type))(claims);
}
