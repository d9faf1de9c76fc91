import fc from 'fast-check';
import { expect, test } from 'vitest';
import * as api from './index.ts';
import { claim, flipped, newIssuer, seeded, verdict } from './testing/fixture.ts';

await api.initCrypto();
const random = seeded('reup');
const issuer = newIssuer(random);
const key = api.readKeyInfo(issuer.pair.publicKey)!;
const credential = issuer.register();
const reup = (fields: Partial<api.SessionClaim> = {}) => api.createReup(credential, claim(fields), random);

test('a re-up verifies, and has the tokens that a login for its epochs would', () => {
  const claims = fc.record({
    seat: fc.nat(2),
    epoch: fc.integer({ min: 1000, max: 1990 }),
    count: fc.integer({ min: 1, max: 8 }),
  });
  const property = fc.property(claims, (wanted) => {
    const login = api.createLogin(credential, claim({ ...wanted, count: wanted.count + 1 }), random);
    expect(api.verifyReup(key, reup(wanted))).toEqual({ ...api.readLogin(login), count: wanted.count });
  });
  fc.assert(property, { seed: 5, numRuns: 10 });
});

test('the largest batch verifies', () => {
  expect(api.verifyReup(key, reup({ count: 255 })).tokens).toHaveLength(256);
});

test('a change to any byte fails', () => {
  const message = reup();
  for (let at = 0; at < message.length; at++) {
    expect(
      verdict(() => api.verifyReup(key, flipped(message, at, 1 << (at % 8)))),
      `byte ${at}`,
    ).not.toBe('accepted');
  }
});

test("a re-up ends with the key's period", () => {
  expect(verdict(() => api.verifyReup(key, reup({ epoch: 1999 })))).toBe('accepted');
  expect(verdict(() => api.verifyReup(key, reup({ epoch: 2000 })))).toBe('malformed');
});

test('a re-up is not a login, and asks for at least one epoch', () => {
  expect(verdict(() => api.readLogin(reup()))).toBe('malformed');
  expect(verdict(() => api.readReup(reup({ count: 0 })))).toBe('malformed');
});
