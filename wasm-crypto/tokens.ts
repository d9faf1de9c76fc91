/** The Dodis-Yampolskiy token `T(i) = (1/(d + i))·G`: one for each secret, seat and epoch. */
import { add, G, inv, mul, ONE, scalar, type Point, type Scalar } from './curve.ts';
import { EPOCH_BITS } from './key-info.ts';
import type { Equation } from './proof.ts';

export function tokenIndex(seat: number, epoch: number | bigint): bigint {
  return (BigInt(seat) << BigInt(EPOCH_BITS)) + BigInt(epoch);
}

export function createToken(d: Scalar, index: bigint): Point {
  return mul(G, inv(add(d, scalar(index))));
}

/** `G - i·T = d·T` */
export function tokenEquation(index: bigint, T: Point): Equation<'d'> {
  return {
    left: [
      [ONE, G],
      [scalar(-index), T],
    ],
    right: [['d', T]],
  };
}

/** The equations of tokens for consecutive epochs. */
export function tokenEquations(firstIndex: bigint, tokens: readonly Point[]): Equation<'d'>[] {
  return tokens.map((T, n) => tokenEquation(firstIndex + BigInt(n), T));
}
