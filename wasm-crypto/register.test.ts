import { expect, test } from 'vitest';
import { concat } from './bytes.ts';
import { encode, G, scalar } from './curve.ts';
import * as api from './index.ts';
import { claim, flipped, newIssuer, seeded, verdict } from './testing/fixture.ts';

await api.initCrypto();
const random = seeded('register');
const issuer = newIssuer(random);
const revocable = newIssuer(random, api.KEY_KIND.revocable);
const clearance = { handle: encode(scalar(99)), listVersion: 7 };
const seed = random(32);

test('one seed gives one commitment for a key, and another for the next', () => {
  const commitment = (key: api.PublicKey, seed: Uint8Array) =>
    api.readRegistration(api.startRegistration(key, seed).request).commitment;
  const secret = (key: api.PublicKey) => api.startRegistration(key, seed).pending.slice(-64, -32);
  expect(commitment(issuer.publicKey, seed)).toEqual(commitment(issuer.publicKey, seed));
  expect(commitment(issuer.publicKey, seed)).not.toEqual(commitment(issuer.publicKey, flipped(seed, 0)));
  expect(secret(issuer.publicKey)).not.toEqual(secret(revocable.publicKey));
});

test('a request with any byte changed is not signed', () => {
  const { request } = api.startRegistration(issuer.publicKey, seed, random);
  for (let at = 0; at < request.length; at++) {
    expect(verdict(() => api.issueCredential(issuer.secretKey, flipped(request, at)))).not.toBe('accepted');
  }
  expect(verdict(() => api.issueCredential(revocable.secretKey, request, clearance))).toBe('malformed');
});

test.each([
  ['plain', issuer, undefined],
  ['revocable', revocable, clearance],
])('a %s signature with any point replaced is not kept', (_name, { publicKey, secretKey }, added) => {
  const { request, pending } = api.startRegistration(publicKey, seed, random);
  const response = api.issueCredential(secretKey, request, added, random);
  for (let i = 0; i < publicKey.Z1.length + 2; i++) {
    const marked = response.slice();
    marked.set(encode(G), 48 * i);
    expect(verdict(() => api.finishRegistration(pending, marked))).toBe('bad_proof');
  }
  expect(verdict(() => api.finishRegistration(pending, concat([response, seed])))).toBe('malformed');
});

test("the signer's attributes are the ones that it says", () => {
  const { request, pending } = api.startRegistration(revocable.publicKey, seed, random);
  const response = api.issueCredential(revocable.secretKey, request, clearance, random);
  expect(api.finishRegistration(pending, response).listVersion).toBe(7);
  for (const fromEnd of [1, 5]) {
    expect(verdict(() => api.finishRegistration(pending, flipped(response, response.length - fromEnd)))).toBe(
      'bad_proof',
    );
  }
  expect(() => api.issueCredential(revocable.secretKey, request)).toThrow(TypeError);
});

test('a stored credential comes back whole, and a damaged one is noticed', () => {
  const { bytes } = issuer.register();
  const restored = api.decodeCredential(bytes);
  expect(restored.bytes).toEqual(bytes);
  api.checkCredential(restored);
  expect(api.verifyLogin(issuer.secretKey, api.createLogin(restored, claim())).count).toBe(1);
  const lastOfR = bytes.length - 4 * 48 - 1;
  expect(verdict(() => api.checkCredential(api.decodeCredential(flipped(bytes, lastOfR))))).toBe('bad_proof');
  expect(() => api.decodeCredential(flipped(bytes, 0, 3))).toThrow('not of version 1');
  expect(() => api.decodeCredential(issuer.pair.secretKey)).toThrow('not a credential');
});
