import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromBase64url, isBase64url, toBase64url } from './base64url.ts';

test('bytes round-trip', () => {
  fc.assert(
    fc.property(fc.uint8Array(), (bytes) => void expect(fromBase64url(toBase64url(bytes))).toEqual(bytes)),
    { seed: 1 },
  );
});

test('a text is accepted exactly if it is the one spelling of its bytes', () => {
  const unit = fc.constantFrom(...'ABEQgw09-_=+/ \n'.split(''));
  fc.assert(
    fc.property(fc.string({ unit, maxLength: 8 }), (text) => {
      expect(isBase64url(text)).toBe(Buffer.from(text, 'base64url').toString('base64url') === text);
    }),
    { seed: 1, numRuns: 3000 },
  );
  expect(() => fromBase64url('AA==')).toThrow(expect.objectContaining({ code: 'malformed' }));
});
