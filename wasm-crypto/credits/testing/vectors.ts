/** Runs the frozen vectors of credits, without a test framework, like those of the core. */
import { bytesToHex, hexToBytes } from '@noble/hashes/utils.js';
import { decodeSecretKey, initCrypto } from '../../index.ts';
import type { Outcome } from '../../testing/core-vectors.ts';
import { verdict } from '../../testing/fixture.ts';
import vectors from '../../vectors/credits-v1.json' with { type: 'json' };
import * as credits from '../index.ts';

export async function runCreditsVectors(): Promise<Outcome[]> {
  await initCrypto();
  const key = decodeSecretKey(hexToBytes(vectors.secretKey));
  const outcomes: Outcome[] = [];
  const note = (name: string, actual: string, expected: string) => outcomes.push({ name, actual, expected });
  const check = (request: string) =>
    credits.verifyTransaction({ terminal: vectors.terminal, key }, hexToBytes(request));
  const finish = ({ pending, answer }) =>
    bytesToHex(credits.finishOperation(hexToBytes(pending), hexToBytes(answer)).wallet.bytes);

  note('key', bytesToHex(credits.decodeCreditsKey(key.bytes).keyId), vectors.keyId);
  note(
    'issue',
    verdict(() => credits.issueWallet(key, hexToBytes(vectors.issue.request), 0)),
    'accepted',
  );
  note('issued wallet', finish(vectors.issue), vectors.issue.wallet);
  for (const vector of vectors.valid) {
    note(`record of ${vector.name}`, bytesToHex(check(vector.request).record), vector.record);
    note(`wallet after ${vector.name}`, finish(vector), vector.wallet);
  }
  for (const { name, request, error } of vectors.invalid)
    note(
      name,
      verdict(() => check(request)),
      error,
    );

  const [first, second] = vectors.valid.map(({ record }) => hexToBytes(record));
  const { identity, proof } = credits.identifyDoubleSpender(first!, second!)!;
  note('guilt', bytesToHex(identity) + bytesToHex(proof), vectors.guilt.identity + vectors.guilt.proof);
  return outcomes;
}
