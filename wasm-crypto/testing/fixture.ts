/** Repeatable keys and credentials for tests. Await `initCrypto` first. */
import { shake256 } from '@noble/hashes/sha3.js';
import { utf8ToBytes } from '@noble/hashes/utils.js';
import * as api from '../index.ts';

export const PERIOD = { epochSeconds: 15, seats: 3, firstEpoch: 1000, lastEpoch: 2000 };

export function seeded(seed: string | number): api.Random {
  const stream = shake256.create().update(utf8ToBytes(String(seed)));
  return (length) => stream.xof(length);
}

/** `accepted`, or the code of the refusal. Any other error is a bug, and is thrown on. */
export function verdict(run: () => unknown): string {
  try {
    run();
    return 'accepted';
  } catch (error) {
    if (error instanceof api.CryptoError) return error.code;
    throw error;
  }
}

export interface Issuer {
  readonly publicKey: api.PublicKey;
  readonly secretKey: api.SecretKey;
  readonly pair: api.KeyPair;
  register(clearance?: api.Clearance): api.Credential;
}

export function newIssuer(random: api.Random, kind: api.KeyKind = api.KEY_KIND.subscription): Issuer {
  const pair = api.generateKey({ kind, ...PERIOD }, random);
  const publicKey = api.decodePublicKey(pair.publicKey, random);
  const secretKey = api.decodeSecretKey(pair.secretKey);
  return {
    pair,
    publicKey,
    secretKey,
    register(clearance) {
      const { request, pending } = api.startRegistration(publicKey, random(32), random);
      return api.finishRegistration(
        pending,
        api.issueCredential(secretKey, request, clearance, random),
        random,
      );
    },
  };
}

export function claim(fields: Partial<api.SessionClaim> = {}): api.SessionClaim {
  return { binding: new Uint8Array(32).fill(7), seat: 0, epoch: 1500, count: 1, ...fields };
}

export function flipped(bytes: Uint8Array, at: number, mask = 1): Uint8Array {
  return bytes.map((byte, i) => (i === at ? byte ^ mask : byte));
}
