/** The two sums of the evaluation argument that run over every coefficient. Both take linear time. */
import { ORDER } from '../curve.ts';
import type { Polynomial } from './polynomial.ts';

/** The prover's `Σ_i a_i · Π_j (X·u_j + f_j)^(i_j) · X^(1 - i_j)`, as a polynomial in `X`. */
export function expandInChallenge(F: Polynomial, u: readonly bigint[], f: readonly bigint[]): Polynomial {
  /** The sum over the `2^bits` coefficients from `start`, and the low `bits` of their indexes. */
  function block(start: number, bits: number): Polynomial {
    if (start >= F.length) return [];
    if (bits === 0) return [F[start]!];
    const j = bits - 1;
    const [low, high] = [block(start, j), block(start + 2 ** j, j)];
    // X·low + (X·u_j + f_j)·high
    const folded = [(f[j]! * (high[0] ?? 0n)) % ORDER];
    for (let k = 0; k < bits; k++) {
      folded.push((low[k]! + u[j]! * (high[k] ?? 0n) + f[j]! * (high[k + 1] ?? 0n)) % ORDER);
    }
    return folded;
  }
  return block(0, u.length);
}

/** Folding several bits at once leaves one multiplication, and no reduction, for each coefficient. */
const BITS_AT_ONCE = 6;

/** The verifier's `Σ_i a_i · Π_j f'_j^(i_j) · x^(1 - i_j)`. */
export function foldAtChallenge(F: Polynomial, answers: readonly bigint[], x: bigint): bigint {
  let values = F;
  for (let j = 0; j < answers.length; j += BITS_AT_ONCE) {
    let weights = [1n];
    for (const answer of answers.slice(j, j + BITS_AT_ONCE)) {
      weights = [x, answer].flatMap((factor) => weights.map((weight) => (weight * factor) % ORDER));
    }
    const folded: bigint[] = [];
    for (let start = 0; start < values.length; start += weights.length) {
      let total = 0n;
      const length = Math.min(weights.length, values.length - start);
      for (let i = 0; i < length; i++) total += values[start + i]! * weights[i]!;
      folded.push(total % ORDER);
    }
    values = folded;
  }
  return values[0]!;
}
