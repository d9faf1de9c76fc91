/** What a key's bytes say, read without any curve arithmetic. */
import { concat, equalBytes, Reader, times, u32, u64, u8, VERSION } from './bytes.ts';
import { POINT2_BYTES, POINT_BYTES } from './curve.ts';
import { malformed } from './errors.ts';
import { digest } from './hash.ts';

export const KEY_KIND = { subscription: 1, revocable: 2, credits: 3 } as const;
export type KeyKind = (typeof KEY_KIND)[keyof typeof KEY_KIND];

/** `n`, for each kind. */
export const ATTRIBUTE_COUNT: Readonly<Record<KeyKind, number>> = { 1: 2, 2: 4, 3: 5 };

/** A token's index keeps the epoch in its low bits, and the seat above them. */
export const EPOCH_BITS = 48;

export interface KeyParameters {
  readonly kind: KeyKind;
  readonly epochSeconds: number;
  readonly seats: number;
  readonly firstEpoch: number;
  readonly lastEpoch: number;
}

export interface KeyInfo extends KeyParameters {
  /** The key as it is published. */
  readonly bytes: Uint8Array;
  /** SHA-256 of `bytes`. */
  readonly keyId: Uint8Array;
}

export interface KeyFields {
  readonly info: KeyInfo;
  /** `X1, Z1_1 …` */
  readonly inG1: readonly Uint8Array[];
  /** `X2, Y2, Z2_1 …` */
  readonly inG2: readonly Uint8Array[];
  /** Whatever the key's kind adds after the points. Only credits keys have any. */
  readonly extra: Uint8Array;
}

function isKind(value: number | undefined): value is KeyKind {
  return value !== undefined && value in ATTRIBUTE_COUNT;
}

function checkParameters({ epochSeconds, seats, firstEpoch, lastEpoch }: KeyParameters): void {
  if (epochSeconds < 1) throw malformed("A key's epochs last at least one second.");
  if (seats < 1) throw malformed('A key has at least one seat.');
  if (firstEpoch > lastEpoch) throw malformed("A key's period cannot end before it begins.");
  if (lastEpoch >= 2 ** EPOCH_BITS) throw malformed(`A key's epochs are below 2^${EPOCH_BITS}.`);
}

export function encodeKeyParameters(parameters: KeyParameters): Uint8Array {
  checkParameters(parameters);
  const { kind, epochSeconds, seats, firstEpoch, lastEpoch } = parameters;
  return concat([u8(VERSION), u8(kind), u32(epochSeconds), u8(seats), u64(firstEpoch), u64(lastEpoch)]);
}

export function readKeyFields(key: Uint8Array): KeyFields {
  const reader = new Reader(key, 'key');
  const kind = reader.type(...Object.values(KEY_KIND)) as KeyKind;
  const parameters = {
    kind,
    epochSeconds: reader.u32(),
    seats: reader.u8(),
    firstEpoch: Number(reader.u64()),
    lastEpoch: Number(reader.u64()),
  };
  checkParameters(parameters);
  const inG1 = times(ATTRIBUTE_COUNT[kind], () => reader.bytes(POINT_BYTES));
  const inG2 = times(ATTRIBUTE_COUNT[kind] + 1, () => reader.bytes(POINT2_BYTES));
  const extra = reader.bytes(kind === KEY_KIND.credits ? reader.remaining : 0);
  reader.end();
  return { info: { ...parameters, bytes: new Uint8Array(key), keyId: digest(key) }, inG1, inG2, extra };
}

/**
 * Undefined for a version or kind that this code does not know, which a reader of a descriptor skips.
 * Throws `malformed` for a broken key. It does not look at the points: `decodePublicKey` does.
 */
export function readKeyInfo(key: Uint8Array): KeyInfo | undefined {
  if (key.length >= 2 && (key[0] !== VERSION || !isKind(key[1]))) return undefined;
  return readKeyFields(key).info;
}

/** True for the kinds that serve logins. Their periods must not overlap. */
export function isSubscriptionKey(key: Pick<KeyParameters, 'kind'>): boolean {
  return key.kind === KEY_KIND.subscription || key.kind === KEY_KIND.revocable;
}

/** Throws `malformed` unless a message that names `keyId` is meant for `key`. */
export function checkKeyId(key: KeyInfo, keyId: Uint8Array): void {
  if (!equalBytes(key.keyId, keyId)) throw malformed('The message is for another key.');
}
