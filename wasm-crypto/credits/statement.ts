/**
 * What a transaction proves, under the label "anonpass/1/transaction":
 *
 *     D     = sk·B'_0 + r·B'_1 + pad·B'_3 + balance·B'_4 + s·G               the old state, `serial` revealed
 *     tag·G = sk·(challenge·G) + pad·G                                       a point on the holder's line
 *     M'    = sk·G + r'·Z1_1 + serial'·Z1_2 + pad'·Z1_3 + balance·Z1_4       the new state, under the next key
 *
 * and then what the operation needs to know of the balance.
 */
import { G, scalar, type Point, type Scalar } from '../curve.ts';
import type { PublicKey } from '../keys.ts';
import type { Equation, Statement } from '../proof.ts';
import { showEquation, type Show } from '../show.ts';
import { commitmentEquation } from '../signature.ts';
import { hasRangeProof, type Transaction } from './message.ts';
import { digitWitnesses, rangeEquations, type Digit, type DigitWitness } from './range.ts';

const WITNESSES = ['sk', 'r', 'pad', 'balance', 's', "r'", "serial'", "pad'"] as const;
export type Witness = (typeof WITNESSES)[number] | DigitWitness;

/** The public side of the equations. */
export interface Instance {
  readonly key: PublicKey;
  readonly nextKey: PublicKey;
  readonly transaction: Transaction;
  readonly challenge: Scalar;
  readonly tag: Scalar;
  readonly show: Show;
  readonly M: Point;
  readonly digits: readonly Digit[];
}

function coverEquations({ key, transaction, digits }: Instance): Equation<Witness>[] {
  const { operation, amount, balance } = transaction;
  if (hasRangeProof(operation)) return rangeEquations(key, digits, amount);
  return balance === undefined ? [] : [{ left: [[scalar(balance), G]], right: [['balance', G]] }];
}

export function transactionStatement(instance: Instance): Statement<Witness> {
  const { nextKey, challenge, tag, show, M, digits } = instance;
  return {
    label: 'anonpass/1/transaction',
    witnesses: [...WITNESSES, ...digitWitnesses(digits.length)],
    equations: [
      showEquation<Witness>(show, ['sk', 'r', undefined, 'pad', 'balance']),
      {
        left: [[tag, G]],
        right: [
          ['sk', G, challenge],
          ['pad', G],
        ],
      },
      commitmentEquation<Witness>(nextKey, M, ['sk', "r'", "serial'", "pad'", 'balance']),
      ...coverEquations(instance),
    ],
  };
}
