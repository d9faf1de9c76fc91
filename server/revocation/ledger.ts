/**
 * What the operator wants the list to say. Each change raises a revision, which tells every server that a new
 * version is due. Commands write here, and need no running server.
 */
import { isDeepStrictEqual } from 'node:util';
import { AnonPassError } from '../../protocol/errors.ts';
import { MAX_HANDLES } from '../../protocol/revocation/http.ts';
import type { Store } from '../../protocol/store.ts';
import { encodeRecord, parseRecord } from '../records.ts';
import { KEYS } from './store-keys.ts';

export interface Revision {
  readonly revision: number;
  /** How many handles are revoked or replaced. */
  readonly excluded: number;
}

/** Only a subscriber who was revoked or reissued has one. */
export interface SubscriberRecord {
  /** In hex, one for each generation. All but the last were replaced. */
  readonly handles: readonly string[];
  /** Who revoked the last. */
  readonly revokedBy?: 'operator' | 'billing' | undefined;
  /** Names the request that made the last, so that a repeat makes no other. */
  readonly reissue?: string | undefined;
  /** The revision that made the last. */
  readonly reissuedIn?: number | undefined;
}

export interface BansRecord {
  /** A reference is `key.idx.tok`, and `until` the end of that key's period. */
  readonly bans: readonly { readonly reference: string; readonly until: number }[];
}

export interface RosterRecord {
  /** Each member's first handle, in hex. */
  readonly handles: readonly string[];
}

export interface SisterRecord {
  readonly listVersion: number;
  /** The list, in base64url. */
  readonly entries: string;
}

const MAX_ATTEMPTS = 100;

export function parseRevision(text: string | undefined): Revision {
  return parseRecord<Revision>(text) ?? { revision: 0, excluded: 0 };
}

export function excludedBy(record: SubscriberRecord | undefined): readonly string[] {
  return (record?.revokedBy ? record.handles : record?.handles.slice(0, -1)) ?? [];
}

/**
 * Replaces one record, durably, and says whether that changed it. `edit` may be called more than once.
 * `weigh` counts the handles that a record excludes.
 */
export async function amend<T extends object>(
  store: Pick<Store, 'getMany' | 'commit'>,
  key: string,
  edit: (record: T | undefined, revision: number) => T | undefined,
  weigh: (record: T | undefined) => number = () => 0,
): Promise<boolean> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const [counter, stored] = await store.getMany([KEYS.revision, key]);
    const before = parseRecord<T>(stored);
    const { revision, excluded } = parseRevision(counter);
    const after = edit(before, revision + 1);
    if (isDeepStrictEqual(before, after)) return false;
    const next: Revision = { revision: revision + 1, excluded: excluded + weigh(after) - weigh(before) };
    if (next.excluded > MAX_HANDLES) {
      throw new AnonPassError(
        'too_large',
        `The list is full: it holds ${MAX_HANDLES.toLocaleString('en-US')} revoked handles at most.`,
      );
    }
    const committed = await store.commit({
      expect: [{ key: KEYS.revision, value: counter }],
      put: [
        { key: KEYS.revision, value: encodeRecord(next) },
        ...(after ? [{ key, value: encodeRecord(after) }] : []),
      ],
      remove: after ? [] : [key],
      durable: true,
    });
    if (committed) return true;
  }
  throw new AnonPassError('unavailable', 'The list is being changed by too many requests at once.');
}
