/**
 * That none of some banned tokens comes from the secret `d` in `K = com(d; κ)`. This is the inequality proof of
 * Tsang, Au, Kapadia and Smith's BLAC. For a ban `(i, T)`, `U = β·((d + i)·T - G)` is random unless `T` is the
 * prover's own token, when it is the identity, which does not decode.
 *
 * The proof follows `U_1 ‖ U_2 ‖ …`, and its body is `context ‖ K ‖ U_1 ‖ U_2 ‖ …`. `context` must fix the bans.
 */
import { concat, equalBytes, Reader } from '../bytes.ts';
import {
  add,
  decodePoint,
  encode,
  G,
  mul,
  neg,
  ONE,
  randomScalar,
  readPoint,
  scalar,
  sum,
} from '../curve.ts';
import type { Point, Scalar } from '../curve.ts';
import { prove, verify, type Equation, type Statement } from '../proof.ts';
import type { Random } from '../random.ts';
import { createToken } from '../tokens.ts';
import type { Ban } from './list.ts';
import { generators, type Opening } from './pedersen.ts';

type Witness = `${'α' | 'β' | 'γ'}${number}`;

/** A verifier meets the same bans in every request. */
const decoded = new WeakMap<Ban, Point>();

/** Throws `malformed` if the token is not a point. */
export function bannedPoint(ban: Ban): Point {
  if (!decoded.has(ban)) decoded.set(ban, decodePoint(ban.token));
  return decoded.get(ban)!;
}

export function isOwnToken(d: Scalar, { index, token }: Ban): boolean {
  return equalBytes(encode(createToken(d, index)), token);
}

function statement(bans: readonly Ban[], K: Point, U: readonly Point[]): Statement<Witness> {
  const { P, Q } = generators();
  const minusOne = neg(ONE);
  const equations = bans.flatMap((ban, n): Equation<Witness>[] => {
    const T = bannedPoint(ban);
    return [
      // U = α·T + β·(i·T - G)
      {
        left: [[ONE, U[n]!]],
        right: [
          [`α${n}`, T],
          [`β${n}`, T, scalar(ban.index)],
          [`β${n}`, G, minusOne],
        ],
      },
      // 0 = α·P + γ·Q - β·K, so α = βd
      {
        left: [],
        right: [
          [`α${n}`, P],
          [`γ${n}`, Q],
          [`β${n}`, K, minusOne],
        ],
      },
    ];
  });
  const witnesses = bans.flatMap((_, n): Witness[] => [`α${n}`, `β${n}`, `γ${n}`]);
  return { label: 'anonpass/1/not-banned', witnesses, equations };
}

/** A banned prover's proof fails, and so gives it away: check `isOwnToken` first. */
export function proveNotBanned(
  bans: readonly Ban[],
  K: Opening,
  context: Uint8Array,
  random: Random,
): Uint8Array {
  const values: Record<Witness, Scalar> = {};
  const U = bans.map((ban, n) => {
    const beta = randomScalar(random);
    values[`α${n}`] = mul(beta, K.value);
    values[`β${n}`] = beta;
    values[`γ${n}`] = mul(beta, K.blind);
    return sum([
      [mul(beta, add(K.value, scalar(ban.index))), bannedPoint(ban)],
      [neg(beta), G],
    ]);
  });
  const sent = concat(U.map(encode));
  const body = concat([context, encode(K.point), sent]);
  return concat([sent, prove(statement(bans, K.point, U), values, body, random)]);
}

/** Throws `malformed` or `bad_proof`. */
export function verifyNotBanned(
  bans: readonly Ban[],
  K: Point,
  context: Uint8Array,
  proof: Uint8Array,
): void {
  const reader = new Reader(proof, 'proof about the bans');
  const U = bans.map(() => readPoint(reader));
  const body = concat([context, encode(K), reader.consumed()]);
  verify(statement(bans, K, U), body, reader.bytes(reader.remaining));
}
