/**
 * That a committed handle is, or is not, a root of the list's polynomial: an evaluation argument, and then a
 * proof about its `c_w` whose body is `context ‖ c_0 ‖ c_w`.
 */
import { concat, Reader } from '../bytes.ts';
import { encode, inv, mul, neg, ONE, type Point } from '../curve.ts';
import { prove, verify, type Statement } from '../proof.ts';
import type { Random } from '../random.ts';
import { proveEvaluation, verifyEvaluation } from './evaluation.ts';
import type { ListMode } from './list.ts';
import { generators, type Opening } from './pedersen.ts';
import type { Polynomial } from './polynomial.ts';

export interface MembershipClaim {
  /** `allow` claims that the handle is a root, and `deny` that it is none. */
  readonly mode: ListMode;
  readonly F: Polynomial;
  /** Bytes that fix `F`. */
  readonly context: Uint8Array;
}

function statement(mode: ListMode, c_w: Point): Statement<'t' | '1/w' | '-t/w'> {
  const { P, Q } = generators();
  if (mode === 'allow') {
    return {
      label: 'anonpass/1/member',
      witnesses: ['t'],
      equations: [{ left: [[ONE, c_w]], right: [['t', Q]] }],
    };
  }
  // With w = 0 this would be a relation between P and Q.
  return {
    label: 'anonpass/1/non-member',
    witnesses: ['1/w', '-t/w'],
    equations: [
      {
        left: [[ONE, P]],
        right: [
          ['1/w', c_w],
          ['-t/w', Q],
        ],
      },
    ],
  };
}

/** A false claim gives a proof that fails, and so gives the holder away: check the list first. */
export function proveMembership(
  { mode, F, context }: MembershipClaim,
  c_0: Opening,
  random: Random,
): Uint8Array {
  const { argument, c_w } = proveEvaluation(F, c_0, context, random);
  const { value: w, blind: t } = c_w;
  const values = { t, '1/w': inv(w), '-t/w': neg(mul(t, inv(w))) };
  const body = concat([context, encode(c_0.point), encode(c_w.point)]);
  return concat([argument, prove(statement(mode, c_w.point), values, body, random)]);
}

/** Throws `malformed` or `bad_proof`. */
export function verifyMembership(
  { mode, F, context }: MembershipClaim,
  c_0: Point,
  proof: Uint8Array,
  random: Random,
): void {
  const reader = new Reader(proof, 'argument about the list');
  const c_w = verifyEvaluation(F, c_0, context, reader, random);
  verify(statement(mode, c_w), concat([context, encode(c_0), encode(c_w)]), reader.bytes(reader.remaining));
}
