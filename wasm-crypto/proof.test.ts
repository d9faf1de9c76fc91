import fc from 'fast-check';
import { expect, test } from 'vitest';
import { times } from './bytes.ts';
import { add, G, initCrypto, mul, ONE, randomScalar, sum, type Scalar } from './curve.ts';
import { prove, Prover, verify, type Statement } from './proof.ts';
import { flipped, seeded, verdict } from './testing/fixture.ts';

await initCrypto();
const body = Uint8Array.of(1, 2, 3);

/** A true statement in which every equation uses every witness, some with factors and on a shared base. */
function randomStatement(seed: number, witnessCount: number, equationCount: number) {
  const random = seeded(seed);
  const witnesses = times(witnessCount, (i) => `w${i}`);
  const values: Record<string, Scalar> = Object.fromEntries(witnesses.map((w) => [w, randomScalar(random)]));
  const equations = times(equationCount, () => {
    const right = witnesses.map(
      (w, i) => [w, i % 2 ? G : mul(G, randomScalar(random)), randomScalar(random)] as const,
    );
    const left = sum(right.map(([w, point, factor]) => [mul(factor, values[w]!), point]));
    return { left: [[ONE, left] as const], right };
  });
  const statement: Statement<string> = { label: 'test', witnesses, equations };
  return { statement, values, random };
}

test('a true statement is proved, and one wrong witness spoils it', () => {
  const property = fc.property(
    fc.nat(),
    fc.integer({ min: 1, max: 5 }),
    fc.integer({ min: 1, max: 3 }),
    (...shape) => {
      const { statement, values, random } = randomStatement(...shape);
      const attempt = (known: typeof values) =>
        verdict(() => verify(statement, body, prove(statement, known, body, random)));
      const last = statement.witnesses.at(-1)!;
      expect(attempt(values)).toBe('accepted');
      expect(attempt({ ...values, [last]: add(values[last]!, ONE) })).toBe('bad_proof');
    },
  );
  fc.assert(property, { seed: 2, numRuns: 20 });
});

test('a proof belongs to its label, its body and its length', () => {
  const { statement, values, random } = randomStatement(1, 2, 2);
  const proof = prove(statement, values, body, random);
  expect(verdict(() => verify({ ...statement, label: 'other' }, body, proof))).toBe('bad_proof');
  expect(verdict(() => verify(statement, flipped(body, 0), proof))).toBe('bad_proof');
  expect(verdict(() => verify(statement, body, proof.subarray(32)))).toBe('malformed');
  expect(verdict(() => verify(statement, body, Uint8Array.of(...proof, 0)))).toBe('malformed');
  expect(verdict(() => verify(statement, body, new Uint8Array(proof.length)))).toBe('bad_proof');
});

test('a proof made in steps verifies, and its nonces answer one challenge only', () => {
  const { statement, values, random } = randomStatement(1, 2, 3);
  const prover = new Prover(statement.witnesses, values, random).commit(statement.equations.slice(0, 1));
  const proof = prover.commit(statement.equations.slice(1)).respond('test', body);
  expect(verdict(() => verify(statement, body, proof))).toBe('accepted');
  expect(() => prover.respond('test', flipped(body, 0))).toThrow('only once');
});
