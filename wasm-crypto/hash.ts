import { sha256, sha512 } from '@noble/hashes/sha2.js';
import { utf8ToBytes } from '@noble/hashes/utils.js';
import { reduce, type Scalar } from './curve.ts';

export const DIGEST_BYTES = 32;

export function digest(bytes: Uint8Array): Uint8Array {
  return sha256(bytes);
}

/** SHA-512 of `u8(length of label) ‖ label ‖ parts`, big-endian, modulo `q`. Each purpose has its own label. */
export function hashToScalar(label: string, parts: readonly Uint8Array[]): Scalar {
  const name = utf8ToBytes(label);
  const hash = sha512.create().update(Uint8Array.of(name.length)).update(name);
  for (const part of parts) hash.update(part);
  return reduce(hash.digest());
}
