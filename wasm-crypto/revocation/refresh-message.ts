/**
 * The bytes of a refresh, and the cheap first proof, which ties `c_0`, `K` and the next credential to the old one.
 *
 *     refresh = u8 1 ‖ u8 5 ‖ keyId ‖ u64 epoch ‖ u32 version ‖ digest ‖ u32 since
 *               ‖ A' ‖ B'_0 … B'_3 ‖ D ‖ E ‖ T ‖ M' ‖ c_0 ‖ K ‖ u32 length ‖ clearance ‖ proof
 */
import { concat, Reader, sized, TYPE, typeTag, u32, u64 } from '../bytes.ts';
import { encode, POINT_BYTES, type Point } from '../curve.ts';
import { malformed } from '../errors.ts';
import { DIGEST_BYTES } from '../hash.ts';
import type { ShownToken } from '../header.ts';
import { ATTRIBUTE_COUNT, EPOCH_BITS, KEY_KIND } from '../key-info.ts';
import type { PublicKey } from '../keys.ts';
import { proofBytes, type Statement } from '../proof.ts';
import { encodeShow, readShow, showEquation, type Show } from '../show.ts';
import { commitmentEquation } from '../signature.ts';
import { tokenEquation, tokenIndex } from '../tokens.ts';
import { openingEquation } from './pedersen.ts';

/** No key has this seat, so its tokens are free to count refreshes. */
export const REFRESH_SEAT = 255;

export interface RefreshHeader {
  readonly keyId: Uint8Array;
  readonly epoch: number;
  /** The list to be cleared for: its version and its digest. */
  readonly version: number;
  readonly digest: Uint8Array;
  /** 0, or the old credential's version if the holder chose to reveal it. */
  readonly since: number;
}

export interface RefreshPoints<P = Point> {
  readonly show: Show<P>;
  readonly T: P;
  readonly M: P;
  readonly c_0: P;
  readonly K: P;
}

export interface ParsedRefresh {
  readonly header: RefreshHeader;
  readonly points: RefreshPoints<Uint8Array>;
  readonly clearance: Uint8Array;
  readonly body: Uint8Array;
  readonly proof: Uint8Array;
}

type Witness = 'd' | 'r' | 'u' | 'v' | 's' | "r'" | 'r_0' | 'κ';

const hiddenIn = (since: number): Witness[] => (since === 0 ? ['d', 'r', 'u', 'v'] : ['d', 'r', 'u']);
const witnessesIn = (since: number): Witness[] => [...hiddenIn(since), 's', "r'", 'r_0', 'κ'];

export function refreshStatement(
  key: PublicKey,
  header: RefreshHeader,
  points: RefreshPoints,
): Statement<Witness> {
  const { show, T, M, c_0, K } = points;
  return {
    label: 'anonpass/1/refresh',
    witnesses: witnessesIn(header.since),
    equations: [
      showEquation(show, hiddenIn(header.since)),
      tokenEquation(tokenIndex(REFRESH_SEAT, header.epoch), T),
      commitmentEquation(key, M, ['d', "r'", 'u']),
      openingEquation(c_0, 'u', 'r_0'),
      openingEquation(K, 'd', 'κ'),
    ],
  };
}

export function encodeRefreshBody(
  header: RefreshHeader,
  points: RefreshPoints,
  clearance: Uint8Array,
): Uint8Array {
  const { keyId, epoch, version, digest, since } = header;
  const { show, T, M, c_0, K } = points;
  const head = [typeTag(TYPE.refresh), keyId, u64(epoch), u32(version), digest, u32(since)];
  return concat([...head, encodeShow(show), ...[T, M, c_0, K].map(encode), sized(clearance)]);
}

export function parseRefresh(message: Uint8Array): ParsedRefresh {
  const reader = new Reader(message, 'refresh');
  reader.type(TYPE.refresh);
  const header = {
    keyId: reader.bytes(DIGEST_BYTES),
    epoch: Number(reader.u64()),
    version: reader.u32(),
    digest: reader.bytes(DIGEST_BYTES),
    since: reader.u32(),
  };
  if (header.epoch >= 2 ** EPOCH_BITS) throw malformed(`An epoch is below 2^${EPOCH_BITS}.`);
  const next = (): Uint8Array => reader.bytes(POINT_BYTES);
  const show = readShow(reader, ATTRIBUTE_COUNT[KEY_KIND.revocable]);
  const points = { show, T: next(), M: next(), c_0: next(), K: next() };
  const clearance = reader.sized();
  const body = reader.consumed();
  const proof = reader.bytes(proofBytes(witnessesIn(header.since).length));
  reader.end();
  return { header, points, clearance, body, proof };
}

/** Checks the layout only, with no curve arithmetic. Throws `malformed`. */
export function readRefresh(
  message: Uint8Array,
): RefreshHeader & { readonly tokens: readonly ShownToken[]; readonly seat: number } {
  const { header, points } = parseRefresh(message);
  const token = { epoch: header.epoch, index: tokenIndex(REFRESH_SEAT, header.epoch), token: points.T };
  return { ...header, seat: REFRESH_SEAT, tokens: [token] };
}
