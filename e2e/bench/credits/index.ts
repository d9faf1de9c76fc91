/** Each operation of credits, with the server's own key size, beside the figures of BBA+. */
import * as credits from '../../../wasm-crypto/credits/index.ts';
import { decodeSecretKey } from '../../../wasm-crypto/index.ts';
import type { Benchmark } from '../bench.ts';
import type { Operation } from '../measure.ts';

const TERMINAL = 'online';
const CHANGES = { accum: 3, vfy: -3, spend: -3, reserve: -2 } as const;

/** The holder's time on a phone, in C++ on a 254-bit curve and with no range proof. */
const BBA_MS: Record<string, number> = { 'issue-client': 115, 'accum-client': 386, 'vfy-client': 376 };

/** A client's time covers making its request and checking the new state. Bytes count both directions. */
function operations(): Record<string, Operation> {
  const pair = credits.generateCreditsKey({ epochSeconds: 15, firstEpoch: 0, lastEpoch: 1 });
  const [key, publicKey] = [decodeSecretKey(pair.secretKey), credits.decodeCreditsKey(pair.publicKey)];
  const bothSides = (
    name: string,
    start: () => credits.Pending,
    serve: (request: Uint8Array) => Uint8Array,
  ): [string, Operation][] => {
    const { request, pending } = start();
    const answer = serve(request);
    const bytes = request.length + answer.length;
    return [
      [`${name}-client`, { bytes, run: () => [start(), credits.finishOperation(pending, answer)] }],
      [`${name}-server`, { bytes, run: () => serve(request) }],
    ];
  };

  const opening = credits.requestWallet(publicKey);
  const { wallet } = credits.finishOperation(
    opening.pending,
    credits.issueWallet(key, opening.request, 123_456),
  );
  const verify = (request: Uint8Array): credits.VerifiedTransaction =>
    credits.verifyTransaction({ terminal: TERMINAL, key }, request);
  const start = (operation: credits.Operation): credits.Pending => {
    const terms = {
      terminal: TERMINAL,
      nonce: new Uint8Array(credits.NONCE_BYTES),
      purpose: new Uint8Array(32),
      operation,
      amount: 3,
    };
    return credits.startTransaction(wallet, terms);
  };
  const [first, second] = [verify(start('spend').request).record, verify(start('spend').request).record];
  const accusation = credits.identifyDoubleSpender(first, second)!;

  return Object.fromEntries([
    ['check-key', { bytes: pair.publicKey.length, run: () => credits.decodeCreditsKey(pair.publicKey) }],
    ...bothSides(
      'issue',
      () => credits.requestWallet(publicKey),
      (request) => credits.issueWallet(key, request, 10),
    ),
    ...(Object.keys(CHANGES) as credits.Operation[]).flatMap((name) =>
      bothSides(
        name,
        () => start(name),
        (request) => verify(request).answer(CHANGES[name]),
      ),
    ),
    [
      'identify',
      { bytes: first.length + second.length, run: () => credits.identifyDoubleSpender(first, second) },
    ],
    ['verify-guilt', { bytes: accusation.proof.length, run: () => credits.verifyGuilt(accusation) }],
  ]);
}

export const run: Benchmark = async ({ meter, progress, table }) => {
  progress('Timing each operation of credits.');
  const results = await meter.measure(operations());
  table([
    ['Credits', 'ms', 'pairings', 'bytes', 'BBA+ on a phone, ms'],
    ...Object.entries(results).map(([name, { ms, bytes = 0 }]) => [
      name,
      ms,
      ms / meter.pairingMs,
      bytes,
      BBA_MS[name] ?? '',
    ]),
  ]);
  return results;
};
