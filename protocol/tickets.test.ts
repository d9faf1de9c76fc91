import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { expect, test } from 'vitest';
import { ticketVerifier } from './tickets.ts';

const ISSUER = 'https://auth.example';
const [ours, theirs] = [await generateKeyPair('ES256'), await generateKeyPair('ES256')];
const verify = ticketVerifier(ISSUER, {
  keys: [{ ...(await exportJWK(ours.publicKey)), kty: 'EC', kid: 'k' }],
});
const claims = { iss: ISSUER, sub: 'A'.repeat(43), nbf: 100, exp: 115, key: 'AA', idx: '7', tok: 'AA' };

const sign = (changes = {}, header = {}, key: CryptoKey | Uint8Array = ours.privateKey) =>
  new SignJWT({ ...claims, ...changes })
    .setProtectedHeader({ alg: 'ES256', typ: 'anonpass+jwt', kid: 'k', ...header })
    .sign(key);

test('a ticket is good until its last millisecond, and an early one is left to the caller', async () => {
  expect(await verify(await sign(), 114_999)).toEqual(claims);
  expect(await verify(await sign(), 0)).toEqual(claims);
  await expect(verify(await sign(), 115_000)).rejects.toMatchObject({ code: 'bad_ticket' });
});

test.each([
  ['another key', () => sign({}, {}, theirs.privateKey)],
  ['another issuer', () => sign({ iss: 'https://other.example' })],
  ['another type', () => sign({}, { typ: 'JWT' })],
  ['another algorithm', () => sign({}, { alg: 'HS256' }, new Uint8Array(32))],
  ['no end', () => sign({ exp: undefined })],
])('a ticket with %s is refused', async (_name, make) => {
  await expect(verify(await make(), 105_000)).rejects.toMatchObject({ code: 'bad_ticket' });
});
