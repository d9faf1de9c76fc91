/** The terminal's side of a transaction. */
import { decodePoint, decodeScalar } from '../curve.ts';
import { badProof, malformed } from '../errors.ts';
import { checkKeyId } from '../key-info.ts';
import type { SecretKey } from '../keys.ts';
import { verify } from '../proof.ts';
import { systemRandom, type Random } from '../random.ts';
import { openShow } from '../show.ts';
import { encodeRecord } from './guilt.ts';
import { maxBalance } from './key.ts';
import { boundsOf, challengeOf, hasRangeProof, parseTransaction, type Transaction } from './message.ts';
import { openDigits } from './range.ts';
import { transactionStatement } from './statement.ts';
import { signState } from './wallet.ts';

export interface TerminalKeys {
  /** This terminal's id. */
  readonly terminal: string;
  readonly key: SecretKey;
  /** The key that the transaction's `nextKeyId` names, if that is another. */
  readonly nextKey?: SecretKey;
}

export interface VerifiedTransaction extends Transaction {
  /** To keep under `serial`: two of them for one serial name a double spender. */
  readonly record: Uint8Array;
  /**
   * Signs the new state with `change` added to the balance; 0 declines. Each answer is a wallet, so the caller
   * stores one for a serial, durably, and gives out no other. Throws `malformed` for a change that was not agreed.
   */
  answer(change: number): Uint8Array;
}

/** Whether the serial is unspent is the caller's to check. Throws `malformed` or `bad_proof`. */
export function verifyTransaction(
  { terminal, key, nextKey = key }: TerminalKeys,
  request: Uint8Array,
  random: Random = systemRandom,
): VerifiedTransaction {
  const { transaction, head, body, proof, ...sent } = parseTransaction(request);
  const { operation, amount, balance } = transaction;
  checkKeyId(key, transaction.keyId);
  checkKeyId(nextKey, transaction.nextKeyId);
  // Two terminals that answered one request would make two wallets, and records that name nobody.
  if (transaction.terminal !== terminal) throw badProof('The transaction is for another terminal.');
  const most = Math.min(maxBalance(key), maxBalance(nextKey));
  if (Math.max(amount, balance ?? 0) > most) throw malformed(`An amount or a balance is at most ${most}.`);
  if (balance !== undefined && balance < amount) throw badProof('The balance does not cover the amount.');

  const [serial, tag, M] = [
    decodeScalar(transaction.serial),
    decodeScalar(sent.tag),
    decodePoint(sent.commitment),
  ];
  const challenge = challengeOf(head);
  const show = openShow(key, sent.show, [undefined, undefined, serial], random);
  const digits = hasRangeProof(operation) ? openDigits(key, sent.digits, random) : [];
  verify(transactionStatement({ key, nextKey, transaction, challenge, tag, show, M, digits }), body, proof);

  return {
    ...transaction,
    record: encodeRecord({ keyId: key.keyId, serial, challenge, tag }),
    answer(change) {
      const [least, most] = boundsOf(transaction);
      if (!Number.isInteger(change) || change < least || change > most) {
        throw malformed(`The change must be a whole number from ${least} to ${most}.`);
      }
      return signState(nextKey, M, change, random);
    },
  };
}
