import { bytesToHex } from '@noble/hashes/utils.js';
import { encode, scalar } from '../../curve.ts';
import * as api from '../../index.ts';
import { claim } from '../../testing/fixture.ts';
import { buildPolynomial, encodeList, RevocationList, type Ban, type ListWithPolynomial } from '../index.ts';
import type { ListContent } from '../list.ts';

export const handle = (n: number): Uint8Array => encode(scalar(n));

export const entry = (n: number, since = 1, own = true) => ({ handle: bytesToHex(handle(n)), since, own });

export function listOf(content: Partial<ListContent> = {}): ListWithPolynomial {
  const list = new RevocationList(
    encodeList({ version: 2, mode: 'deny', handles: [], bans: [], ...content }),
  );
  return { list, polynomial: buildPolynomial(list) };
}

/** A ban of one of the credential's sessions. */
export function banOf(credential: api.Credential, since = 2, epoch = 1200): Ban & { since: number } {
  const { keyId, tokens } = api.readLogin(api.createLogin(credential, claim({ seat: 1, epoch })));
  return { keyId, index: tokens[0]!.index, token: tokens[0]!.token, since };
}
