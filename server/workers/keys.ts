/** Decoding a key costs a few pairings, so each worker thread keeps those in use. */
import { LRUCache } from 'lru-cache';
import { decodePublicKey, decodeSecretKey } from '../../wasm-crypto/index.ts';

function cached<Key extends object>(
  decode: (bytes: Uint8Array) => Key,
): (keyId: string, bytes: Uint8Array) => Key {
  const keys = new LRUCache<string, Key, Uint8Array>({
    max: 64,
    memoMethod: (_id, _old, { context }) => decode(context),
  });
  return (keyId, bytes) => keys.memo(keyId, { context: bytes });
}

export const secretKeyOf = cached(decodeSecretKey);
export const publicKeyOf = cached(decodePublicKey);
