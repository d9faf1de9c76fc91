/**
 * Trading a credential, anonymously, for one that is cleared for another version of the list: the verification
 * token of Henry and Goldberg, "Extending Nymble-like Systems". Logins then need no proof about the list.
 */
import { concat, equalBytes, Reader } from '../bytes.ts';
import { assembleCredential, type Credential } from '../credential.ts';
import { decodePoint, randomScalar, scalar, type Scalar } from '../curve.ts';
import { badProof, malformed } from '../errors.ts';
import { checkKeyId } from '../key-info.ts';
import type { SecretKey } from '../keys.ts';
import { prove, verify } from '../proof.ts';
import { systemRandom, type Random } from '../random.ts';
import { createShow, openShow } from '../show.ts';
import { checkSignature, commit, encodeSignature, readSignature, sign } from '../signature.ts';
import { createToken, tokenIndex } from '../tokens.ts';
import { proveClearance, standingIn, verifyClearance } from './clearance.ts';
import type { ListWithPolynomial } from './list-polynomial.ts';
import type { RevocationList } from './list.ts';
import { com } from './pedersen.ts';
import type { Polynomial } from './polynomial.ts';
import { encodeRefreshBody, parseRefresh, REFRESH_SEAT, refreshStatement } from './refresh-message.ts';
import type { ParsedRefresh, RefreshPoints } from './refresh-message.ts';

export interface RefreshTarget {
  readonly list: RevocationList;
  /** Without it the refresh reveals the credential's version and proves only newer entries: see `canProveSince`. */
  readonly polynomial?: Polynomial | undefined;
}

/** Nothing needs storing: if the answer is lost, the old credential can ask again. */
export interface PendingRefresh {
  /** The server takes one for each credential and epoch, and the same bytes any number of times. */
  readonly request: Uint8Array;
  /** Throws `malformed` or `bad_proof` unless `response` is a good signature. */
  finish(response: Uint8Array): Credential;
}

/**
 * Makes the proof about the list, which can take seconds, and returns the quick rest as a function of the epoch.
 * Throws `bad_proof` if the list excludes the credential: see `standingIn`.
 */
export function prepareRefresh(
  credential: Credential,
  { list, polynomial }: RefreshTarget,
  random: Random = systemRandom,
): (epoch: number) => PendingRefresh {
  const { key, attributes, signature, listVersion } = credential;
  if (listVersion === undefined) throw new TypeError('Only a revocable credential is refreshed.');
  if (standingIn(list, credential) !== 'clear') throw badProof('The list excludes this credential.');
  const [d, r, u, v] = attributes as [Scalar, Scalar, Scalar, Scalar];
  const since = polynomial ? 0 : listVersion;
  const c_0 = com(u, randomScalar(random));
  const K = com(d, randomScalar(random));
  const clearance = proveClearance({ keyId: key.keyId, list, since, polynomial }, c_0, K, random);

  return (epoch) => {
    const header = { keyId: key.keyId, epoch, version: list.version, digest: list.digest, since };
    const { show, s } = createShow(key, signature, since === 0 ? [d, r, u, v] : [d, r, u], random);
    const next = [d, randomScalar(random), u];
    const T = createToken(d, tokenIndex(REFRESH_SEAT, epoch));
    const points = { show, T, M: commit(key, next), c_0: c_0.point, K: K.point };
    const body = encodeRefreshBody(header, points, clearance);
    const values = { d, r, u, v, s, "r'": next[1]!, r_0: c_0.blind, κ: K.blind };
    return {
      request: concat([body, prove(refreshStatement(key, header, points), values, body, random)]),
      finish(response) {
        const reader = new Reader(response, 'signature');
        const signed = readSignature(reader, key);
        reader.end();
        const cleared = [...next, scalar(list.version)];
        checkSignature(key, signed, cleared, random);
        return assembleCredential(key, cleared, signed);
      },
    };
  };
}

function verifyHolder(
  key: SecretKey,
  { header, points: sent, body, proof }: ParsedRefresh,
  random: Random,
): RefreshPoints {
  checkKeyId(key, header.keyId);
  const revealed = header.since === 0 ? [] : [undefined, undefined, undefined, scalar(header.since)];
  const points = {
    show: openShow(key, sent.show, revealed, random),
    T: decodePoint(sent.T),
    M: decodePoint(sent.M),
    c_0: decodePoint(sent.c_0),
    K: decodePoint(sent.K),
  };
  verify(refreshStatement(key, header, points), body, proof);
  return points;
}

/**
 * Verifies only that a holder of a credential made the request, at a cost that does not depend on the list.
 * A server does this, and claims the token, before it spends time on `answerRefresh`. Throws `malformed` or `bad_proof`.
 */
export function screenRefresh(key: SecretKey, request: Uint8Array, random: Random = systemRandom): void {
  verifyHolder(key, parseRefresh(request), random);
}

/** Verifies all of a request, and returns the response. Throws `malformed` or `bad_proof`. */
export function answerRefresh(
  key: SecretKey,
  request: Uint8Array,
  { list, polynomial }: ListWithPolynomial,
  random: Random = systemRandom,
): Uint8Array {
  const parsed = parseRefresh(request);
  const { version, digest, since } = parsed.header;
  if (version !== list.version || !equalBytes(digest, list.digest))
    throw malformed('The refresh is for another list.');
  const { M, c_0, K } = verifyHolder(key, parsed, random);
  verifyClearance({ keyId: key.keyId, list, since, polynomial }, c_0, K, parsed.clearance, random);
  return encodeSignature(sign(key, M, [undefined, undefined, undefined, scalar(list.version)], random));
}
