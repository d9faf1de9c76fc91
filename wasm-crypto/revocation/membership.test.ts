import { expect, test } from 'vitest';
import { concat, Reader, times } from '../bytes.ts';
import { add, decodeScalar, encode, initCrypto, ONE, randomScalar, scalar, sub, toBigInt } from '../curve.ts';
import { flipped, seeded, verdict } from '../testing/fixture.ts';
import { proveEvaluation, verifyEvaluation } from './evaluation.ts';
import { proveMembership, verifyMembership, type MembershipClaim } from './membership.ts';
import { com } from './pedersen.ts';
import { evaluate, fromRoots } from './polynomial.ts';

await initCrypto();
const random = seeded('membership');
const context = Uint8Array.of(1);
const hidden = (u: number) => com(scalar(u), randomScalar(random));
const upTo = (size: number) => fromRoots(times(size, (n) => BigInt(n + 1)));

function attempt(claim: MembershipClaim, u: number): string {
  const c_0 = hidden(u);
  return verdict(() => verifyMembership(claim, c_0.point, proveMembership(claim, c_0, random), random));
}

test.each([0, 1, 2, 3, 4, 7, 8, 9, 63, 64, 65])('with %i entries, only true claims are proved', (size) => {
  const F = upTo(size);
  expect(attempt({ mode: 'deny', F, context }, size + 1)).toBe('accepted');
  expect(attempt({ mode: 'allow', F, context }, size + 1)).toBe('bad_proof');
  if (size === 0) return;
  expect(attempt({ mode: 'allow', F, context }, size)).toBe('accepted');
  expect(attempt({ mode: 'deny', F, context }, size)).toBe('bad_proof');
});

test('a handle that is listed twice is listed, and so is zero', () => {
  const F = fromRoots([5n, 5n, 0n]);
  for (const u of [5, 0]) {
    expect(attempt({ mode: 'allow', F, context }, u)).toBe('accepted');
    expect(attempt({ mode: 'deny', F, context }, u)).toBe('bad_proof');
  }
});

test('the argument commits to the value of any polynomial', () => {
  const F = times(11, () => toBigInt(randomScalar(random)));
  const c_0 = hidden(77);
  const { argument, c_w } = proveEvaluation(F, c_0, context, random);
  expect(toBigInt(c_w.value)).toBe(evaluate(F, 77n));
  expect(
    verifyEvaluation(F, c_0.point, context, new Reader(argument, 'test'), random).isEqual(c_w.point),
  ).toBe(true);
});

const claim = { mode: 'deny', F: upTo(5), context } as const;
const c_0 = hidden(9);
const proof = proveMembership(claim, c_0, random);
const judge = (changed: Uint8Array, other: Partial<MembershipClaim> = {}, point = c_0.point) =>
  verdict(() => verifyMembership({ ...claim, ...other }, point, changed, random));
// m = 2: 11 points, then f'_0 … f'_2, r'_0 … r'_2, ξ'_0, ξ'_1, t', and the last proof.
const scalarAt = (n: number) => 11 * 48 + 32 * n;

test('a proof belongs to its polynomial, its commitment and its context', () => {
  expect(judge(proof)).toBe('accepted');
  expect(judge(proof, { F: fromRoots([1n, 2n, 3n, 4n, 9n]) })).toBe('bad_proof');
  expect(judge(proof, { context: Uint8Array.of(2) })).toBe('bad_proof');
  expect(judge(proof, {}, hidden(9).point)).toBe('bad_proof');
  expect(judge(concat([proof, Uint8Array.of(0)]))).toBe('malformed');
});

test('every point and scalar of a proof is checked', () => {
  expect(proof).toHaveLength(scalarAt(12));
  for (let n = 0; n < 11; n++) expect(judge(flipped(proof, 48 * n, 0x20)), `point ${n}`).toBe('bad_proof');
  for (let n = 0; n < 12; n++)
    expect(judge(flipped(proof, scalarAt(n) + 31)), `scalar ${n}`).toBe('bad_proof');
});

test('errors in two equations do not cancel', () => {
  const changed = proof.slice();
  for (const [n, shift] of [
    [3, add],
    [4, sub],
  ] as const) {
    changed.set(encode(shift(decodeScalar(proof.slice(scalarAt(n), scalarAt(n + 1))), ONE)), scalarAt(n));
  }
  expect(judge(changed)).toBe('bad_proof');
});

test('the size grows with the logarithm of the list', () => {
  const size = (entries: number) => proveMembership({ ...claim, F: upTo(entries) }, c_0, random).length;
  expect([size(255), size(256), size(511), size(512)].map((bytes) => bytes - size(128))).toEqual([
    0, 288, 288, 576,
  ]);
});
