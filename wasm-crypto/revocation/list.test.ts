import fc from 'fast-check';
import { expect, test } from 'vitest';
import { times } from '../bytes.ts';
import { initCrypto, ORDER } from '../curve.ts';
import { flipped, verdict } from '../testing/fixture.ts';
import * as lists from './index.ts';
import { entry, handle, listOf } from './testing/lists.ts';

await initCrypto();
const { RevocationList } = lists;
const numbers = fc.uniqueArray(fc.nat(90), { maxLength: 80, size: 'max' });
const options = { seed: 7, numRuns: 40 };
const ban = { keyId: new Uint8Array(32), index: 5n, token: new Uint8Array(48), since: 1 };

test('a list admits by its mode, and finds each of its handles', () => {
  const property = fc.property(numbers, fc.constantFrom('deny', 'allow'), (listed, mode) => {
    const { list } = listOf({ mode, handles: listed.map((n) => entry(n)) });
    const admitted = times(91, (n) => list.admits(handle(n)));
    expect(admitted).toEqual(times(91, (n) => listed.includes(n) === (mode === 'allow')));
  });
  fc.assert(property, options);
});

test('a changed list is refused, or encodes to the same bytes', () => {
  const { bytes } = listOf({ handles: [entry(1), entry(300, 2, false)], bans: [ban] }).list;
  const property = fc.property(
    fc.nat(bytes.length - 1),
    fc.nat(255),
    fc.constantFrom(0, 0, 0, 1),
    (at, mask, cut) => {
      const changed = flipped(bytes, at, mask).subarray(0, bytes.length - cut);
      if (verdict(() => new RevocationList(changed)) !== 'accepted') return;
      const list = new RevocationList(changed);
      expect(
        lists.encodeList({
          version: list.version,
          mode: list.mode,
          bans: list.bans,
          handles: list.handles(),
        }),
      ).toEqual(changed);
    },
  );
  fc.assert(property, { seed: 8, numRuns: 500 });
});

test.each([
  ['a handle twice', [entry(1), entry(1)]],
  ['a second spelling of a handle', [{ ...entry(1), handle: (ORDER + 1n).toString(16) }]],
  ['an entry from a later version', [entry(1, 3)]],
  ['an entry from no version', [entry(1, 0)]],
])('a list with %s is refused', (_name, handles) => {
  expect(verdict(() => listOf({ handles }))).toBe('malformed');
});

test('a delta, and an update of the polynomial, give the next version exactly', () => {
  const property = fc.property(numbers, numbers, (was, is) => {
    const before = listOf({ version: 1, handles: was.map((n) => entry(n)) });
    const after = listOf({
      handles: is.map((n) => entry(n, was.includes(n) ? 1 : 2, n % 5 > 0)),
      bans: [ban],
    });
    expect(lists.applyDelta(before.list, lists.encodeDelta(before.list, after.list)).bytes).toEqual(
      after.list.bytes,
    );
    expect(lists.buildPolynomial(after.list, before)).toEqual(after.polynomial);
    const changes = [...was, ...is].filter((n) => was.includes(n) !== is.includes(n)).length;
    expect(lists.updatePolynomial(after.list, before)).toEqual(changes > 32 ? undefined : after.polynomial);
  });
  fc.assert(property, options);
});

test('a delta holds only what changed', () => {
  const handles = times(500, (n) => entry(n));
  const after = listOf({ handles: [...handles.slice(1), entry(999, 2)] });
  expect(lists.encodeDelta(listOf({ version: 1, handles }).list, after.list).length).toBeLessThan(100);
});

test("a polynomial that is not the list's is refused", () => {
  const { list, polynomial } = listOf({ handles: [entry(1), entry(2)] });
  const decode = (F: readonly bigint[]) => lists.decodePolynomial(lists.encodePolynomial(F), list);
  expect(decode(polynomial)).toEqual(polynomial);
  const others = [
    listOf({ handles: [entry(1), entry(3)] }).polynomial,
    [...polynomial, 0n],
    polynomial.with(2, ORDER + 1n),
  ];
  for (const other of others) expect(verdict(() => decode(other))).toBe('malformed');
});
