import { expect, test } from 'vitest';
import { concat } from '../bytes.ts';
import { encode, initCrypto, randomScalar, scalar } from '../curve.ts';
import { flipped, seeded, verdict } from '../testing/fixture.ts';
import { createToken } from '../tokens.ts';
import { proveNotBanned, verifyNotBanned } from './bans.ts';
import { com } from './pedersen.ts';

await initCrypto();
const random = seeded('bans');
const context = Uint8Array.of(1);
const banOn = (d: number, index: bigint) => ({
  keyId: context,
  index,
  token: encode(createToken(scalar(d), index)),
});
const bans = [banOn(1, 100n), banOn(2, 2n ** 49n), banOn(1, 100n)];
const hidden = (d: number) => com(scalar(d), randomScalar(random));

test.each([0, 1, 3])('an innocent secret is cleared of %i bans', (count) => {
  const [K, some] = [hidden(7), bans.slice(0, count)];
  expect(
    verdict(() => verifyNotBanned(some, K.point, context, proveNotBanned(some, K, context, random))),
  ).toBe('accepted');
});

test('a banned secret gives the identity, which is refused', () => {
  const K = hidden(2);
  const proof = proveNotBanned(bans, K, context, random);
  expect(proof[48]).toBe(0xc0);
  expect(() => verifyNotBanned(bans, K.point, context, proof)).toThrow('identity');
});

test('a banned prover cannot use another secret than the one in K', () => {
  const K = hidden(2);
  const proof = proveNotBanned(bans, { ...K, value: scalar(7) }, context, random);
  expect(verdict(() => verifyNotBanned(bans, K.point, context, proof))).toBe('bad_proof');
});

test('a proof covers each ban, and belongs to its context', () => {
  const K = hidden(7);
  const proof = proveNotBanned(bans, K, context, random);
  const judge = (against = bans, within = context, sent = proof) =>
    verdict(() => verifyNotBanned(against, K.point, within, sent));
  expect(judge(bans.with(1, banOn(7, 5n)))).toBe('bad_proof');
  expect(judge([...bans, banOn(7, 5n)])).toBe('malformed');
  expect(judge(bans, Uint8Array.of(2))).toBe('bad_proof');
  expect(judge(bans, context, flipped(proof, 0, 0x20))).toBe('bad_proof');
  expect(judge(bans, context, concat([proof, context]))).toBe('malformed');
});
