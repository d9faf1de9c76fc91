/** What the server keeps in the store is JSON with a version. */
import { isDeepStrictEqual } from 'node:util';
import { AnonPassError } from '../protocol/errors.ts';
import type { Store } from '../protocol/store.ts';

const VERSION = 1;

export function encodeRecord(record: object): string {
  return JSON.stringify({ version: VERSION, ...record });
}

export function decodeRecord<T extends object>(text: string): T {
  const { version, ...record } = JSON.parse(text) as { version: unknown };
  if (version !== VERSION) {
    throw new AnonPassError('unavailable', 'The store holds data from a newer version of Anon-Pass.');
  }
  return record as T;
}

export function parseRecord<T extends object>(text: string | undefined): T | undefined {
  return text === undefined ? undefined : decodeRecord<T>(text);
}

export async function readRecord<T extends object>(
  store: Pick<Store, 'get'>,
  key: string,
): Promise<T | undefined> {
  return parseRecord(await store.get(key));
}

/**
 * Stores `record` unless the key holds one, and gives whichever is there. An earlier write may be visible
 * without having reached the disk or the replicas, so it is made again.
 */
export async function keepFirst<T extends object>(
  store: Pick<Store, 'get' | 'commit'>,
  key: string,
  record: T,
  ttlMs?: number,
): Promise<{ kept: T; isFirst: boolean }> {
  for (let stored: string | undefined; ; stored = await store.get(key)) {
    const value = stored ?? encodeRecord(record);
    if (await store.commit({ expect: [{ key, value: stored }], put: [{ key, value, ttlMs }], durable: true }))
      return { kept: decodeRecord<T>(value), isFirst: stored === undefined };
  }
}

/** Whether the store belongs to the secret that `mark` comes from. The first to ask decides, and later ones only read. */
export async function belongsTo(
  store: Pick<Store, 'get' | 'commit'>,
  key: string,
  mark: object,
): Promise<boolean> {
  return isDeepStrictEqual((await readRecord(store, key)) ?? (await keepFirst(store, key, mark)).kept, mark);
}
