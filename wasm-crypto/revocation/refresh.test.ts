import { bytesToHex } from '@noble/hashes/utils.js';
import { describe, expect, test } from 'vitest';
import { concat, times } from '../bytes.ts';
import { encode, G, scalar } from '../curve.ts';
import * as api from '../index.ts';
import { claim, flipped, newIssuer, seeded, verdict } from '../testing/fixture.ts';
import * as lists from './index.ts';
import { cheat, type Lies } from './testing/cheat.ts';
import { banOf, entry, handle, listOf } from './testing/lists.ts';

await api.initCrypto();
const random = seeded('refresh');
const issuer = newIssuer(random, api.KEY_KIND.revocable);
const key = issuer.secretKey;
const holder = (n: number, listVersion = 1) => issuer.register({ handle: handle(n), listVersion });
const [honest, revoked, banned] = [holder(10), holder(11), holder(12)];
const current = listOf({ handles: [entry(5), entry(11, 2)], bans: [banOf(holder(13), 1), banOf(banned)] });

function refresh(credential: api.Credential, target: lists.ListWithPolynomial, whole = true): api.Credential {
  const pending = lists.prepareRefresh(credential, whole ? target : { list: target.list }, random)(1500);
  expect(lists.readRefresh(pending.request).since).toBe(whole ? 0 : credential.listVersion);
  return pending.finish(lists.answerRefresh(key, pending.request, target, random));
}

test.each([
  ['the whole list', current, true],
  ['its new entries', current, false],
  ['an empty list', listOf(), true],
  ['a roster', listOf({ mode: 'allow', handles: [entry(10), entry(12)], bans: [banOf(banned)] }), true],
])('a refresh against %s gives the same tokens under the new version', (_name, target, whole) => {
  const logIn = (credential: api.Credential) =>
    api.verifyLogin(key, api.createLogin(credential, claim(), random));
  expect(logIn(refresh(honest, target, whole))).toEqual({ ...logIn(honest), listVersion: 2 });
});

test('a holder can tell that it is listed, and then makes no request', () => {
  expect([honest, revoked, banned].map((each) => lists.standingIn(current.list, each))).toEqual([
    'clear',
    'revoked',
    'banned',
  ]);
  expect(lists.standingIn(listOf({ mode: 'allow' }).list, honest)).toBe('revoked');
  for (const listed of [revoked, banned])
    expect(() => lists.prepareRefresh(listed, current)).toThrow('excludes');
});

test('a ban holds across refreshes, and only under its own key', () => {
  const later = listOf({ version: 3, bans: [banOf(honest, 3)] });
  expect(lists.standingIn(later.list, refresh(honest, current))).toBe('banned');
  expect(refresh(honest, listOf({ bans: [{ ...banOf(honest), keyId: random(32) }] })).listVersion).toBe(2);
});

test('a request repeats nothing of the credential or of another request', () => {
  const request = (epoch: number) => lists.prepareRefresh(honest, current, random)(epoch).request;
  const seenBefore = bytesToHex(concat([honest.bytes, request(1500)]));
  const pieces = bytesToHex(request(1501).subarray(82)).match(/.{24}/g)!;
  expect(pieces.filter((piece) => seenBefore.includes(piece))).toEqual([]);
});

test('a marked or misdated signature is not kept', () => {
  const pending = lists.prepareRefresh(honest, current, random)(1500);
  const response = lists.answerRefresh(key, pending.request, current, random);
  response.set(encode(G), 4 * 48);
  expect(verdict(() => pending.finish(response))).toBe('bad_proof');
});

test('a change anywhere fails the cheap check already', () => {
  const { request } = lists.prepareRefresh(honest, current, random)(1500);
  const places = [
    ...times(82, (at) => at),
    ...times(Math.floor(request.length / 31), (n) => request.length - 1 - 31 * n),
  ];
  for (const at of places)
    expect(
      verdict(() => lists.screenRefresh(key, flipped(request, at))),
      `byte ${at}`,
    ).not.toBe('accepted');
});

test('only new entries of a deny list, and not too many, can be proved alone', () => {
  const many = listOf({ handles: times(1025, (n) => entry(100 + n, 2)) });
  const can = ({ list }: lists.ListWithPolynomial, since: number) => lists.canProveSince(list, since);
  expect([can(current, 1), can(current, 2), can(many, 1), can(listOf({ mode: 'allow' }), 1)]).toEqual([
    true,
    false,
    false,
    false,
  ]);
});

describe('a cheat is refused', () => {
  const judge = (credential: api.Credential, lies: Lies, target = current) =>
    verdict(() => lists.answerRefresh(key, cheat(credential, target, lies, random), target, random));
  const other = scalar(424_242);

  test('though the same code passes when it tells no lie', () => {
    expect([judge(honest, {}), judge(honest, { since: 1 })]).toEqual(['accepted', 'accepted']);
  });

  test('with a listed handle', () => {
    expect([judge(revoked, {}), judge(revoked, { since: 1 })]).toEqual(['bad_proof', 'bad_proof']);
  });

  test('with a handle that is not on the roster', () => {
    expect(judge(honest, {}, listOf({ mode: 'allow', handles: [entry(5)] }))).toBe('bad_proof');
  });

  test("with someone else's handle", () => {
    expect(judge(revoked, { handle: scalar(10) })).toBe('bad_proof');
  });

  test('with a proof about an old list', () => {
    const old = listOf({ version: 1, handles: [entry(5), entry(6)], bans: current.list.bans });
    expect(judge(revoked, { provedAgainst: old })).toBe('bad_proof');
    expect(judge(revoked, { provedAgainst: { list: current.list, polynomial: old.polynomial } })).toBe(
      'bad_proof',
    );
    expect(verdict(() => lists.answerRefresh(key, cheat(revoked, old, {}, random), current))).toBe(
      'malformed',
    );
  });

  test('with a claim to have been cleared since it was listed', () => {
    const later = listOf({ version: 3, handles: [entry(11, 2)] });
    expect(judge(revoked, { since: 2 }, later)).toBe('bad_proof');
  });

  test('with a banned secret, whose U is the identity', () => {
    expect([judge(banned, {}), judge(banned, { since: 1 })]).toEqual(['malformed', 'malformed']);
  });

  test('with another d in K', () => {
    expect(judge(banned, { secret: other })).toBe('bad_proof');
  });

  test('with another d in the token, for a second refresh', () => {
    expect(judge(honest, { tokenSecret: other })).toBe('bad_proof');
  });

  test('with another d or handle in the next credential', () => {
    expect([judge(honest, { next: { d: other } }), judge(honest, { next: { u: other } })]).toEqual([
      'bad_proof',
      'bad_proof',
    ]);
  });
});
