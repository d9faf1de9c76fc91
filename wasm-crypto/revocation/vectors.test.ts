import { bls12_381 } from '@noble/curves/bls12-381.js';
import { utf8ToBytes } from '@noble/hashes/utils.js';
import { expect, test } from 'vitest';
import vectors from '../vectors/revocation-v1.json' with { type: 'json' };
import { runRevocationVectors } from './testing/vectors.ts';

test('the revocation vectors hold', async () => {
  const outcomes = await runRevocationVectors();
  expect(outcomes).toHaveLength(23);
  for (const { name, actual, expected } of outcomes) expect.soft(actual, name).toBe(expected);
});

test('another library finds the same generators from their documented labels', () => {
  const DST = 'BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_POP_';
  for (const [name, point] of Object.entries(vectors.generators)) {
    expect(bls12_381.G1.hashToCurve(utf8ToBytes(`anonpass/1/${name}`), { DST }).toHex()).toBe(point);
  }
});
