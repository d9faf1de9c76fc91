/**
 * A wallet's state, and the step that ends every operation: the signer adds its share of the serial and the
 * change in balance to the holder's commitment, and signs.
 *
 *     answer  = A ‖ B_0 … B_4 ‖ C ‖ serial'' ‖ i64 change
 *     pending = u8 1 ‖ u8 144 ‖ u32 length ‖ key ‖ sk ‖ r ‖ serial' ‖ pad ‖ balance ‖ i64 least ‖ i64 most
 */
import { concat, Reader, sized, TYPE, typeTag, u64 } from '../bytes.ts';
import { assembleCredential, decodeCredential, type Credential } from '../credential.ts';
import { add, encode, G, mul, randomScalar, readScalar, scalar, toBigInt } from '../curve.ts';
import type { Point, Scalar } from '../curve.ts';
import { badProof, malformed } from '../errors.ts';
import { decodeTrustedKey, type PublicKey, type SecretKey } from '../keys.ts';
import { systemRandom, type Random } from '../random.ts';
import { checkSignature, encodeSignature, readSignature, sign } from '../signature.ts';
import { maxBalance } from './key.ts';

export type State = readonly [sk: Scalar, r: Scalar, serial: Scalar, pad: Scalar, balance: Scalar];

/** One state of a wallet. It may answer one challenge: a second answer gives away its holder. */
export interface Wallet extends Credential {
  readonly balance: number;
  /** `pk = sk·G`, which the issuer keeps with the account. */
  readonly identity: Uint8Array;
}

/** Store both, in the wallet's place, before sending `request`. After a failure send the same bytes again. */
export interface Pending {
  readonly request: Uint8Array;
  /** Secret. `finishOperation` needs it. */
  readonly pending: Uint8Array;
}

/** The changes in balance that the holder agrees to, both ends included. */
export type Bounds = readonly [least: number, most: number];

const i64 = (value: number): Uint8Array => u64(BigInt.asUintN(64, BigInt(value)));
const readI64 = (reader: Reader): number => Number(BigInt.asIntN(64, reader.u64()));

function asWallet(credential: Credential): Wallet {
  const [sk, , , , amount] = credential.attributes;
  const most = maxBalance(credential.key);
  const balance = Number(toBigInt(amount!));
  if (balance > most) throw malformed("The balance is beyond its key's range.");
  return { ...credential, balance, identity: encode(mul(G, sk!)) };
}

/** Reads a wallet's `bytes` from one's own storage. Throws `malformed`. */
export function decodeWallet(bytes: Uint8Array): Wallet {
  return asWallet(decodeCredential(bytes));
}

/** The same holder and balance, with everything else new. */
export function nextState(sk: Scalar, balance: Scalar, random: Random): State {
  return [sk, randomScalar(random), randomScalar(random), randomScalar(random), balance];
}

export function encodePending(key: PublicKey, state: State, bounds: Bounds): Uint8Array {
  return concat([typeTag(TYPE.pendingWallet), sized(key.bytes), ...state.map(encode), ...bounds.map(i64)]);
}

/** The signer's share keeps a holder from choosing a serial, such as that of somebody else. */
export function signState(key: SecretKey, M: Point, change: number, random: Random): Uint8Array {
  const share = randomScalar(random);
  const signature = sign(key, M, [undefined, undefined, share, undefined, scalar(change)], random);
  return concat([encodeSignature(signature), encode(share), i64(change)]);
}

/** Checks the answer to a request for a wallet, or to a transaction. Throws `malformed` or `bad_proof`. */
export function finishOperation(
  pending: Uint8Array,
  answer: Uint8Array,
  random: Random = systemRandom,
): { wallet: Wallet; change: number } {
  const stored = new Reader(pending, 'pending operation');
  stored.type(TYPE.pendingWallet);
  const key = decodeTrustedKey(stored.sized());
  const [sk, r, serial, pad, balance] = [
    readScalar(stored),
    readScalar(stored),
    readScalar(stored),
    readScalar(stored),
    readScalar(stored),
  ];
  const [least, most] = [readI64(stored), readI64(stored)];
  stored.end();

  const given = new Reader(answer, "terminal's answer");
  const [signature, share, change] = [readSignature(given, key), readScalar(given), readI64(given)];
  given.end();
  if (change < least || change > most) throw badProof('The balance was changed by more than was agreed.');
  const state: State = [sk, r, add(serial, share), pad, add(balance, scalar(change))];
  checkSignature(key, signature, state, random);
  return { wallet: asWallet(assembleCredential(key, state, signature)), change };
}
