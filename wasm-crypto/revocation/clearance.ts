/**
 * The costly half of a refresh: that the handle in `c_0` and the secret in `K` are clear of a list.
 *
 *     clearance = u32 length ‖ proof of (non-)membership ‖ proof about the bans
 *     context   = keyId ‖ digest of the list ‖ u32 since ‖ c_0 ‖ K
 */
import { concat, equalBytes, Reader, sized, u32 } from '../bytes.ts';
import type { Credential } from '../credential.ts';
import { encode, type Point } from '../curve.ts';
import { malformed } from '../errors.ts';
import type { Random } from '../random.ts';
import { isOwnToken, proveNotBanned, verifyNotBanned } from './bans.ts';
import { rootsOf } from './list-polynomial.ts';
import type { BanEntry, RevocationList } from './list.ts';
import { proveMembership, verifyMembership } from './membership.ts';
import type { Opening } from './pedersen.ts';
import { fromRoots, type Polynomial } from './polynomial.ts';

/** Both sides build the polynomial of the new entries themselves, for each request. */
const MAX_NEW_HANDLES = 1024;

/** Which entries a proof is about. */
export interface Scope {
  readonly keyId: Uint8Array;
  readonly list: RevocationList;
  /** 0 for the whole list. Otherwise the credential's own version, revealed, and only the entries added after it. */
  readonly since: number;
  /** The whole list's. It is needed only if `since` is 0. */
  readonly polynomial: Polynomial | undefined;
}

export type Standing = 'clear' | 'revoked' | 'banned';

function bansIn({ keyId, list, since }: Omit<Scope, 'polynomial'>): BanEntry[] {
  return list.bans.filter((ban) => ban.since > since && equalBytes(ban.keyId, keyId));
}

/** What a list says of a revocable credential. Only its holder can tell. */
export function standingIn(list: RevocationList, { key, attributes: [d, , u] }: Credential): Standing {
  if (!list.admits(encode(u!))) return 'revoked';
  return bansIn({ keyId: key.keyId, list, since: 0 }).some((ban) => isOwnToken(d!, ban)) ? 'banned' : 'clear';
}

/** Membership cannot be proved in parts: a member of an older list may have been dropped since. */
export function canProveSince(list: RevocationList, since: number): boolean {
  return list.mode === 'deny' && since < list.version && list.handles(since).length <= MAX_NEW_HANDLES;
}

function polynomialIn({ list, since, polynomial }: Scope): Polynomial {
  if (since === 0) {
    if (!polynomial) throw new TypeError('A proof about the whole list needs its polynomial.');
    return polynomial;
  }
  if (!canProveSince(list, since)) throw malformed('This refresh has to cover the whole list.');
  return fromRoots(rootsOf(list, since));
}

function contextOf({ keyId, list, since }: Scope, c_0: Point, K: Point): Uint8Array {
  return concat([keyId, list.digest, u32(since), encode(c_0), encode(K)]);
}

export function proveClearance(scope: Scope, c_0: Opening, K: Opening, random: Random): Uint8Array {
  const context = contextOf(scope, c_0.point, K.point);
  const membership = proveMembership({ mode: scope.list.mode, F: polynomialIn(scope), context }, c_0, random);
  return concat([sized(membership), proveNotBanned(bansIn(scope), K, context, random)]);
}

/** Throws `malformed` or `bad_proof`. */
export function verifyClearance(
  scope: Scope,
  c_0: Point,
  K: Point,
  clearance: Uint8Array,
  random: Random,
): void {
  const context = contextOf(scope, c_0, K);
  const reader = new Reader(clearance, 'refresh');
  verifyMembership({ mode: scope.list.mode, F: polynomialIn(scope), context }, c_0, reader.sized(), random);
  verifyNotBanned(bansIn(scope), K, context, reader.bytes(reader.remaining));
}
