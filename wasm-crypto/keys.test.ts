import { expect, test } from 'vitest';
import { concat } from './bytes.ts';
import { encode, G } from './curve.ts';
import * as api from './index.ts';
import { flipped, newIssuer, PERIOD, seeded, verdict } from './testing/fixture.ts';

await api.initCrypto();
const random = seeded('keys');
const { pair } = newIssuer(random);
const PARAMETER_BYTES = 23;

function patched(at: number, ...bytes: number[]): Uint8Array {
  const key = pair.publicKey.slice();
  key.set(bytes, at);
  return key;
}

test('a key says what it was made with', () => {
  expect(api.readKeyInfo(pair.publicKey)).toMatchObject({ kind: 1, ...PERIOD, bytes: pair.publicKey });
  expect(api.decodeSecretKey(pair.secretKey).keyId).toEqual(api.readKeyInfo(pair.publicKey)!.keyId);
});

test('a key of an unknown kind or version is skipped, and cannot be used', () => {
  for (const key of [patched(1, 77), patched(0, 2), Uint8Array.of(1, 200)]) {
    expect(api.readKeyInfo(key)).toBeUndefined();
    expect(verdict(() => api.decodePublicKey(key))).toBe('malformed');
  }
});

test.each([
  ['epochs of no length', patched(2, 0, 0, 0, 0)],
  ['no seats', patched(6, 0)],
  ['a period that ends before it begins', patched(10, 1)],
  ['an epoch that would reach into the seat', patched(16, 1)],
  ['a byte missing', pair.publicKey.subarray(0, -1)],
  ['a byte too many', concat([pair.publicKey, Uint8Array.of(0)])],
  ['no bytes', new Uint8Array()],
])('a key with %s is refused', (_name, key) => {
  expect(verdict(() => api.readKeyInfo(key))).toBe('malformed');
});

test.each([1, 2] as const)('each point in G1 of a key of kind %i must match its twin in G2', (kind) => {
  const { publicKey } = newIssuer(random, kind);
  for (let i = 0; i < publicKey.Z1.length; i++) {
    const key = publicKey.bytes.slice();
    key.set(encode(G), PARAMETER_BYTES + 48 * i);
    expect(() => api.decodePublicKey(key)).toThrow('do not belong together');
  }
});

test('a damaged secret is noticed before it signs anything', () => {
  for (const fromEnd of [1, 33, 65]) {
    expect(() => api.decodeSecretKey(flipped(pair.secretKey, pair.secretKey.length - fromEnd))).toThrow(
      'does not match',
    );
  }
  expect(verdict(() => api.decodeSecretKey(pair.publicKey))).toBe('malformed');
});

test('no key is made that a client would refuse', () => {
  expect(verdict(() => api.generateKey({ kind: 1, ...PERIOD, seats: 0 }))).toBe('malformed');
  expect(() => api.generateKey({ kind: 1, ...PERIOD, seats: 256 })).toThrow(RangeError);
});
