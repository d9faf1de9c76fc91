/** A reference to a session is the `key.idx.tok` of one of its tickets. It does not say whose the session was. */
import { fromBase64url, isBase64url, toBase64url } from '../../protocol/base64url.ts';
import { periodEndMs } from '../../protocol/epochs.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { initCrypto, KEY_KIND, readKeyInfo, type KeyInfo } from '../../wasm-crypto/index.ts';
import { bannedPoint, type Ban } from '../../wasm-crypto/revocation/index.ts';
import type { Base } from '../base.ts';
import { RING_KEY, type Ring } from '../keys/ring.ts';
import { readRecord } from '../records.ts';

const REFERENCE = /^([\w-]{43})\.(\d{1,17})\.([\w-]{64})$/;

export function parseReference(reference: string): Ban {
  const [, key, index, token] = REFERENCE.exec(reference.trim()) ?? [];
  if (key === undefined || !isBase64url(key)) {
    throw new AnonPassError(
      'malformed',
      'A reference to a session has the form key.idx.tok, as the gateway reports it.',
    );
  }
  return { keyId: fromBase64url(key), index: BigInt(index!), token: fromBase64url(token!) };
}

export function referenceOf({ keyId, index, token }: Ban): string {
  return `${toBase64url(keyId)}.${index}.${toBase64url(token)}`;
}

/** The published keys whose periods are not over, oldest first. */
export async function unexpiredKeys({ store, clock }: Base): Promise<KeyInfo[]> {
  const ring = await readRecord<Ring>(store, RING_KEY);
  const keys = ring?.periodKeys.map(({ publicKey }) => readKeyInfo(fromBase64url(publicKey))!) ?? [];
  return keys.filter((key) => clock() < periodEndMs(key));
}

/** Returns when the ban would end. One token that is no point would make every reader's refresh fail. */
export async function checkBan(ban: Ban, keys: readonly KeyInfo[]): Promise<number> {
  const key = keys.find(({ keyId }) => Buffer.compare(keyId, ban.keyId) === 0);
  if (!key)
    throw new AnonPassError('unknown_key', "That session's period is over, or it is another service's.");
  if (key.kind !== KEY_KIND.revocable)
    throw new AnonPassError('conflict', "That session's key is not revocable.");
  const [seat, epoch] = [ban.index >> 48n, BigInt.asUintN(48, ban.index)];
  if (seat >= key.seats || epoch < key.firstEpoch || epoch > key.lastEpoch) {
    throw new AnonPassError(
      'malformed',
      'The reference names a seat or an epoch that its key does not have.',
    );
  }
  await initCrypto();
  bannedPoint(ban);
  return periodEndMs(key);
}
