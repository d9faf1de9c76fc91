/**
 * IdentDS and VerifyGuilt. Each transaction shows one point of the line `tag = sk·challenge + pad`, and
 * `pad` is new in each state. One point says nothing; two from one state give the slope.
 *
 *     record         = u8 1 ‖ u8 18 ‖ keyId ‖ serial ‖ challenge ‖ tag
 *     proof of guilt = u8 1 ‖ u8 19 ‖ sk
 */
import { concat, equalBytes, Reader, TYPE, typeTag } from '../bytes.ts';
import { encode, G, inv, mul, readScalar, sub, type Scalar } from '../curve.ts';
import { DIGEST_BYTES } from '../hash.ts';

interface SpendRecord {
  readonly keyId: Uint8Array;
  readonly serial: Scalar;
  readonly challenge: Scalar;
  readonly tag: Scalar;
}

export interface Accusation {
  /** The `pk` of a wallet. A forged record gives one that no account has. */
  readonly identity: Uint8Array;
  readonly proof: Uint8Array;
}

export function encodeRecord({ keyId, serial, challenge, tag }: SpendRecord): Uint8Array {
  return concat([typeTag(TYPE.spendRecord), keyId, ...[serial, challenge, tag].map(encode)]);
}

function decodeRecord(record: Uint8Array): SpendRecord {
  const reader = new Reader(record, 'record of a transaction');
  reader.type(TYPE.spendRecord);
  const next = (): Scalar => readScalar(reader);
  const fields = { keyId: reader.bytes(DIGEST_BYTES), serial: next(), challenge: next(), tag: next() };
  reader.end();
  return fields;
}

/** Where a record is filed. Throws `malformed`. */
export function readSpendRecord(record: Uint8Array): { keyId: Uint8Array; serial: Uint8Array } {
  const { keyId, serial } = decodeRecord(record);
  return { keyId, serial: encode(serial) };
}

/** Undefined unless the records answer two challenges from one state. Throws `malformed`. */
export function identifyDoubleSpender(first: Uint8Array, second: Uint8Array): Accusation | undefined {
  const [a, b] = [decodeRecord(first), decodeRecord(second)];
  if (!a.serial.isEqual(b.serial) || a.challenge.isEqual(b.challenge)) return undefined;
  const sk = mul(sub(a.tag, b.tag), inv(sub(a.challenge, b.challenge)));
  return { identity: encode(mul(G, sk)), proof: concat([typeTag(TYPE.proofOfGuilt), encode(sk)]) };
}

/** Needs no key. Throws `malformed` if the proof is none. */
export function verifyGuilt({ identity, proof }: Accusation): boolean {
  const reader = new Reader(proof, 'proof of guilt');
  reader.type(TYPE.proofOfGuilt);
  const sk = readScalar(reader);
  reader.end();
  return !sk.isZero() && equalBytes(encode(mul(G, sk)), identity);
}
