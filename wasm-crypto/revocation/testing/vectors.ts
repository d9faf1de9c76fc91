/** Runs the frozen vectors. It uses no test framework, so that Node and a browser run the same code. */
import { bytesToHex, hexToBytes } from '@noble/hashes/utils.js';
import { encode } from '../../curve.ts';
import * as api from '../../index.ts';
import type { Outcome } from '../../testing/core-vectors.ts';
import { verdict } from '../../testing/fixture.ts';
import vectors from '../../vectors/revocation-v1.json' with { type: 'json' };
import * as lists from '../index.ts';
import { generators } from '../pedersen.ts';

export async function runRevocationVectors(): Promise<Outcome[]> {
  await api.initCrypto();
  const outcomes: Outcome[] = [];
  const same = (name: string, actual: Uint8Array, expected: string) =>
    outcomes.push({ name, actual: bytesToHex(actual), expected });
  const key = api.decodeSecretKey(hexToBytes(vectors.secretKey));
  same('key', key.bytes, vectors.key);
  same('P', encode(generators().P), vectors.generators.P);
  same('Q', encode(generators().Q), vectors.generators.Q);

  const { seed, response } = vectors.register;
  const { pending } = api.startRegistration(key, hexToBytes(seed));
  same(
    'credential',
    api.finishRegistration(pending, hexToBytes(response)).bytes,
    vectors.register.credential,
  );

  const targets = new Map<string, lists.ListWithPolynomial>();
  for (const [name, { entries, digest, polynomial }] of Object.entries(vectors.lists)) {
    const list = new lists.RevocationList(hexToBytes(entries));
    same(`digest of ${name}`, list.digest, digest);
    same(`polynomial of ${name}`, lists.encodePolynomial(lists.buildPolynomial(list)), polynomial);
    targets.set(name, { list, polynomial: lists.decodePolynomial(hexToBytes(polynomial), list) });
  }
  same(
    'delta',
    lists.applyDelta(targets.get('first')!.list, hexToBytes(vectors.delta)).bytes,
    vectors.lists.second.entries,
  );

  for (const { name, message, expected } of vectors.logins) {
    outcomes.push({ name, actual: verdict(() => api.verifyLogin(key, hexToBytes(message))), expected });
  }
  for (const { name, list, message, expected } of vectors.refreshes) {
    outcomes.push({
      name,
      actual: verdict(() => lists.answerRefresh(key, hexToBytes(message), targets.get(list)!)),
      expected,
    });
  }
  return outcomes;
}
