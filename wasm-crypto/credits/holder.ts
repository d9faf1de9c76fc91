/** The holder's side of a transaction. */
import { concat, u64, u8 } from '../bytes.ts';
import { add, encode, mul } from '../curve.ts';
import { malformed } from '../errors.ts';
import type { PublicKey } from '../keys.ts';
import { prove, type Witnesses } from '../proof.ts';
import { systemRandom, type Random } from '../random.ts';
import { createShow, encodeShow } from '../show.ts';
import { commit } from '../signature.ts';
import { maxBalance } from './key.ts';
import {
  boundsOf,
  challengeOf,
  checkTerms,
  encodeHead,
  hasRangeProof,
  type Terms,
  type Transaction,
} from './message.ts';
import { digitsOf, encodeDigits, showDigits } from './range.ts';
import { transactionStatement, type Instance, type Witness } from './statement.ts';
import { encodePending, nextState, type Pending, type State, type Wallet } from './wallet.ts';

export interface Draft {
  readonly instance: Instance;
  readonly witnesses: Witnesses<Witness>;
}

/** Computes everything but the proof, for the new state `next` and the digits of what is left. */
export function draftTransaction(
  wallet: Wallet,
  terms: Terms,
  next: { readonly key: PublicKey; readonly state: State; readonly digits: readonly number[] },
  random: Random,
): Draft {
  const { key } = wallet;
  const [sk, r, serial, pad, balance] = wallet.attributes as State;
  const shown = terms.operation === 'vfy' ? { balance: wallet.balance } : {};
  const transaction: Transaction = {
    ...terms,
    keyId: key.keyId,
    nextKeyId: next.key.keyId,
    serial: encode(serial),
    ...shown,
  };
  const M = commit(next.key, next.state);
  const challenge = challengeOf(encodeHead(transaction, encode(M)));
  const tag = add(mul(sk, challenge), pad);
  const { show, s } = createShow(key, wallet.signature, [sk, r, undefined, pad, balance], random);
  const range = showDigits(key, next.digits, random);
  const fresh = { "r'": next.state[1], "serial'": next.state[2], "pad'": next.state[3] };
  return {
    instance: { key, nextKey: next.key, transaction, challenge, tag, show, M, digits: range.digits },
    witnesses: { sk, r, pad, balance, s, ...fresh, ...range.witnesses },
  };
}

export function sealTransaction({ instance, witnesses }: Draft, random: Random): Uint8Array {
  const { transaction, M, tag, show, digits } = instance;
  const body = concat([
    encodeHead(transaction, encode(M)),
    encode(tag),
    encodeShow(show),
    ...(transaction.operation === 'vfy' ? [u64(transaction.balance!)] : []),
    ...(hasRangeProof(transaction.operation) ? [u8(digits.length), encodeDigits(digits)] : []),
  ]);
  return concat([body, prove(transactionStatement(instance), witnesses, body, random)]);
}

/**
 * Uses up `wallet`: once the request has left, never start another transaction from it.
 * `nextKey`, from `decodeCreditsKey`, moves the wallet to that key.
 * Throws `malformed`, and uses up nothing, if the balance could fall below 0 or rise past the key's range.
 */
export function startTransaction(
  wallet: Wallet,
  terms: Terms,
  nextKey: PublicKey = wallet.key,
  random: Random = systemRandom,
): Pending {
  checkTerms(terms);
  const bounds = boundsOf(terms);
  const room = Math.min(maxBalance(wallet.key), maxBalance(nextKey));
  if (wallet.balance + bounds[0] < 0) throw malformed('The balance does not cover the amount.');
  if (wallet.balance + bounds[1] > room) throw malformed(`A wallet holds no more than ${room}.`);

  const [sk, , , , balance] = wallet.attributes as State;
  const state = nextState(sk, balance, random);
  const digits = hasRangeProof(terms.operation) ? digitsOf(wallet.key, wallet.balance - terms.amount) : [];
  const draft = draftTransaction(wallet, terms, { key: nextKey, state, digits }, random);
  return { request: sealTransaction(draft, random), pending: encodePending(nextKey, state, bounds) };
}
