/**
 * Polynomials modulo `q`, lowest coefficient first. They are BigInts, because a long sum of products can then
 * be reduced once, where each step through mcl's wrapper would cost more than the arithmetic.
 */
import { ORDER } from '../curve.ts';

export type Polynomial = readonly bigint[];

/** Up to this length of the shorter factor, multiplying term by term is the quicker way. */
const SHORT = 33;

export function evaluate(F: Polynomial, at: bigint): bigint {
  return F.reduceRight((value, coefficient) => (value * at + coefficient) % ORDER, 0n);
}

function multiplyByTerms(long: Polynomial, short: Polynomial): Polynomial {
  return Array.from({ length: long.length + short.length - 1 }, (_, k) => {
    let total = 0n;
    for (let j = Math.max(0, k - long.length + 1); j <= Math.min(k, short.length - 1); j++) {
      total += short[j]! * long[k - j]!;
    }
    return total % ORDER;
  });
}

/** Kronecker substitution: each factor becomes one integer, which V8 multiplies in quasi-linear time. */
function multiplyPacked(long: Polynomial, short: Polynomial): Polynomial {
  const digits = (BigInt(short.length) * ORDER * ORDER).toString(16).length;
  const pack = (F: Polynomial): bigint =>
    BigInt(
      `0x${F.map((a) => a.toString(16).padStart(digits, '0'))
        .reverse()
        .join('')}`,
    );
  const length = long.length + short.length - 1;
  const product = (pack(long) * pack(short)).toString(16).padStart(length * digits, '0');
  return Array.from({ length }, (_, k) => {
    const end = (length - k) * digits;
    return BigInt(`0x${product.slice(end - digits, end)}`) % ORDER;
  });
}

export function multiply(a: Polynomial, b: Polynomial): Polynomial {
  const [long, short] = a.length >= b.length ? [a, b] : [b, a];
  return short.length <= SHORT ? multiplyByTerms(long, short) : multiplyPacked(long, short);
}

/** `Π (U - λ)`, by a product tree. */
export function fromRoots(roots: readonly bigint[]): Polynomial {
  if (roots.length === 0) return [1n];
  if (roots.length === 1) return [(ORDER - roots[0]!) % ORDER, 1n];
  const half = roots.length >> 1;
  return multiply(fromRoots(roots.slice(0, half)), fromRoots(roots.slice(half)));
}

/** `F / (U - root)`, for a root of `F`. */
export function withoutRoot(F: Polynomial, root: bigint): Polynomial {
  const quotient = F.slice(1);
  for (let i = quotient.length - 2; i >= 0; i--)
    quotient[i] = (quotient[i]! + quotient[i + 1]! * root) % ORDER;
  return quotient;
}
