import fc from 'fast-check';
import { expect, test } from 'vitest';
import { concat } from '../bytes.ts';
import { decodePoint, encode, G, mul, ONE, scalar } from '../curve.ts';
import { prove } from '../proof.ts';
import { commit } from '../signature.ts';
import { flipped } from '../testing/fixture.ts';
import { decodeCreditsKey, finishOperation, issueWallet, requestWallet } from './index.ts';
import { issueStatement } from './issue.ts';
import { bank, cheats } from './testing/bank.ts';
import { signState } from './wallet.ts';
import { parseTransaction } from './message.ts';

const issuer = bank();
const { key, publicKey, random, open, start, check } = issuer;
const refusal = (code: unknown) => expect.objectContaining({ code });
const REFUSED = refusal(expect.stringMatching(/^(malformed|bad_proof)$/));
const flip = (bytes: Uint8Array, bit: number) => flipped(bytes, (bit >> 3) % bytes.length, 1 << (bit & 7));

test.each(Object.entries(cheats(issuer)))('%s is refused', (_name, [request, code]) => {
  expect(() => check(request)).toThrow(refusal(code));
});

test('any changed bit of a request or an answer is refused', () => {
  const opening = requestWallet(publicKey, random).request;
  const payments = (['spend', 'vfy'] as const).map((operation) => start(open(10), operation, 3));
  const answer = check(payments[0].request).answer(-3);
  fc.assert(
    fc.property(fc.noBias(fc.nat(1 << 20)), (bit) => {
      expect(() => issueWallet(key, flip(opening, bit), 0)).toThrow(REFUSED);
      for (const { request } of payments) expect(() => check(flip(request, bit))).toThrow(REFUSED);
      expect(() => finishOperation(payments[0].pending, flip(answer, bit))).toThrow(REFUSED);
    }),
    { seed: 8, numRuns: 40 },
  );
});

test.each([
  ['under the identity of somebody else', [ONE, ONE, ONE, ONE], 2],
  ['with a balance of its own', [ONE, ONE, ONE, ONE, scalar(50)], 1],
])('a wallet cannot be opened %s', (_name, state, identity) => {
  const [pk, M] = [mul(G, scalar(identity)), commit(publicKey, state)];
  const body = concat([requestWallet(publicKey).request.subarray(0, 34), encode(pk), encode(M)]);
  const proof = prove(
    issueStatement(publicKey, pk, M),
    { sk: ONE, r: ONE, serial: ONE, pad: ONE },
    body,
    random,
  );
  expect(() => issueWallet(key, concat([body, proof]), 0)).toThrow(refusal('bad_proof'));
});

test('a terminal cannot take more than was agreed', () => {
  const { request, pending } = start(open(10), 'spend', 3);
  expect(() => check(request).answer(-4)).toThrow(refusal('malformed'));
  const greedy = signState(key, decodePoint(parseTransaction(request).commitment), -4, random);
  expect(() => finishOperation(pending, greedy)).toThrow('more than was agreed');
});

test('a key with one wrong digit is refused, as is a range that is too long', () => {
  const bytes = issuer.pair.publicKey;
  expect(() => decodeCreditsKey(concat([bytes.subarray(0, -48), encode(G)]))).toThrow(
    'digits are not all signed',
  );
  expect(() => decodeCreditsKey(bytes.with(bytes.length - publicKey.extra.length + 1, 128))).toThrow(
    'below 2^52',
  );
});
