import fc from 'fast-check';
import { expect, test } from 'vitest';
import * as credits from './index.ts';
import { boundsOf } from './message.ts';
import { bank } from './testing/bank.ts';

const { key, random, terms, open, start, check } = bank();

test('the balance follows any run of operations, and stays within the range', () => {
  const step = fc.tuple(
    fc.constantFrom('accum', 'vfy', 'spend', 'reserve' as const),
    fc.nat(40),
    fc.boolean(),
  );
  fc.assert(
    fc.property(fc.nat(63), fc.array(step, { minLength: 4, maxLength: 6 }), (opening, steps) => {
      let [wallet, balance] = [open(opening), opening];
      for (const [operation, amount, low] of steps) {
        const [least, most] = boundsOf(terms(operation, amount));
        if (balance + least < 0 || balance + most > 63) {
          expect(() => start(wallet, operation, amount)).toThrow(/does not cover|no more than 63/);
          continue;
        }
        const { request, pending } = start(wallet, operation, amount);
        const verified = check(request);
        expect(verified.balance).toBe(operation === 'vfy' ? balance : undefined);
        balance += low ? least : most;
        wallet = credits.decodeWallet(
          credits.finishOperation(pending, verified.answer(low ? least : most)).wallet.bytes,
        );
        expect(wallet.balance).toBe(balance);
      }
    }),
    { seed: 8, numRuns: 6 },
  );
});

test('the whole balance can be spent, and the whole range held', () => {
  const { request, pending } = start(open(63), 'spend', 63);
  expect(credits.finishOperation(pending, check(request).answer(-63)).wallet.balance).toBe(0);
  expect(check(start(open(63), 'spend', 0).request).amount).toBe(0);
});

test('a wallet moves to the next key with its balance and its identity', () => {
  const next = bank('next');
  const wallet = open(12);
  const { request, pending } = credits.startTransaction(wallet, terms('accum', 0), next.publicKey, random);
  const answer = credits.verifyTransaction({ terminal: 'till', key, nextKey: next.key }, request).answer(0);
  const moved = credits.finishOperation(pending, answer).wallet;
  expect(moved).toMatchObject({ balance: 12, identity: wallet.identity });
  expect(next.check(next.start(moved, 'spend', 12).request).amount).toBe(12);
});

test('a payment repeats no bytes that the issuer saw before, apart from its keys and terminal', () => {
  const windows = (bytes: Uint8Array) =>
    Array.from({ length: bytes.length - 15 }, (_, i) => bytes.subarray(i, i + 16).join());
  const first = start(open(10), 'spend', 1);
  const answer = check(first.request).answer(-1);
  const { wallet } = credits.finishOperation(first.pending, answer);
  const seen = new Set([first.request, answer, wallet.identity].flatMap(windows));
  const second = start(wallet, 'spend', 1).request.subarray(2 + 64 + 5);
  expect(windows(second).filter((window) => seen.has(window))).toEqual([]);
});

test('two answers from one state name the holder, and nothing less does', () => {
  const [wallet, other] = [open(10), open(10)];
  const first = start(wallet, 'spend', 2);
  const verified = check(first.request);
  const again = check(start(wallet, 'accum', 5, 'kiosk').request, 'kiosk').record;

  const accusation = credits.identifyDoubleSpender(verified.record, again)!;
  expect(accusation.identity).toEqual(wallet.identity);
  expect(credits.verifyGuilt(accusation)).toBe(true);
  expect(credits.verifyGuilt({ ...accusation, identity: other.identity })).toBe(false);

  const later = credits.finishOperation(first.pending, verified.answer(-2)).wallet;
  expect(credits.identifyDoubleSpender(verified.record, check(first.request).record)).toBeUndefined();
  expect(
    credits.identifyDoubleSpender(verified.record, check(start(later, 'spend', 2).request).record),
  ).toBeUndefined();
});

test('a terminal that makes up a second record does not get the identity of the holder', () => {
  const wallet = open(10);
  const { record } = check(start(wallet, 'spend', 2).request);
  const madeUp = record
    .with(record.length - 33, record.at(-33)! ^ 1)
    .with(record.length - 1, record.at(-1)! ^ 1);
  expect(
    credits.verifyGuilt({ ...credits.identifyDoubleSpender(record, madeUp)!, identity: wallet.identity }),
  ).toBe(false);
});
