/**
 * Subscriptions in the store. A record, the hash of its code and its registrations share a group,
 * so they change together. No code is stored: it can be worked out again, but only with the master secret.
 */
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Entry, Store } from '../../protocol/store.ts';
import type { Base } from '../base.ts';
import { decodeRecord, encodeRecord, parseRecord, readRecord } from '../records.ts';
import { formatCode, GROUP_LENGTH, makeCode, normaliseCode } from './codes.ts';
import { DAY_MS, foldReference, type SubscriptionRecord } from './subscription.ts';

export const RECEIPT_TTL_MS = 7 * DAY_MS;
const ID_LENGTH = 20;
const ID = /^[0-9a-f]{20}$/;
const MAX_ATTEMPTS = 100;

/** Given the record as it stands, returns it as it should be. It may be called more than once. */
export type Edit = (record: SubscriptionRecord | undefined) => SubscriptionRecord;

/** The store key of something that belongs to a subscription, given its id or its code. */
export function keyInGroup(kind: string, owner: string, name: string): string {
  return `server:${kind}:{${owner.slice(0, GROUP_LENGTH).toLowerCase()}}:${name}`;
}

const recordKey = (id: string): string => keyInGroup('subscription', id, id);
/** It only has to differ from the subscription's earlier salts. A UUID's random bits come from a pool, and so cheaply. */
export const newSalt = (): string => randomUUID().slice(-12);

export class SubscriptionRecords {
  readonly #base: Base;
  readonly #store: Pick<Store, 'get' | 'getMany' | 'commit' | 'scan'>;
  /** A new record's code is needed twice: to store its hash, and to hand it out. */
  readonly #codes = new WeakMap<SubscriptionRecord, string>();

  constructor(base: Base) {
    this.#base = base;
    this.#store = base.store;
  }

  /** An id follows from its reference, which keeps references unique without an index. */
  idFor(reference: string): string {
    return this.#base.vault.name('reference', foldReference(reference)).slice(0, ID_LENGTH);
  }

  blank(id: string, reference?: string): SubscriptionRecord {
    return { id, reference, createdAt: this.#base.clock(), salt: newSalt() };
  }

  codeOf(record: SubscriptionRecord): string {
    return formatCode(this.#code(record));
  }

  async byId(id: string): Promise<SubscriptionRecord | undefined> {
    return ID.test(id) ? readRecord(this.#store, recordKey(id)) : undefined;
  }

  async byCode(typed: string): Promise<SubscriptionRecord | undefined> {
    const code = normaliseCode(typed);
    const found = code && (await readRecord<{ id: string }>(this.#store, this.#codeKey(code)));
    return found ? this.byId(found.id) : undefined;
  }

  async *all(): AsyncIterable<SubscriptionRecord> {
    for await (const { value } of this.#store.scan('server:subscription:')) yield decodeRecord(value);
  }

  /** Applies `edit` atomically and durably. A repeat of an idempotency key gets the first result, and edits nothing. */
  async edit(id: string, edit: Edit, idempotencyKey?: string): Promise<SubscriptionRecord> {
    if (!ID.test(id)) return edit(undefined);
    const key = recordKey(id);
    const receiptKeys =
      idempotencyKey === undefined
        ? []
        : [keyInGroup('receipt', id, this.#base.vault.name('receipt', id + idempotencyKey))];
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const [stored, receipt] = await this.#store.getMany([key, ...receiptKeys]);
      if (receipt !== undefined) return decodeRecord(receipt);
      const before = parseRecord<SubscriptionRecord>(stored);
      const after = edit(before);
      if (receiptKeys.length === 0 && isDeepStrictEqual(after, before)) return after;
      const receipts = receiptKeys.map((key) => ({ key, value: encodeRecord(after), ttlMs: RECEIPT_TTL_MS }));
      const committed = await this.#store.commit({
        expect: [{ key, value: stored }, ...receiptKeys.map((key) => ({ key, value: undefined }))],
        put: [...this.#entries(after), ...receipts],
        remove: before && before.salt !== after.salt ? [this.#codeKey(this.#code(before))] : [],
        durable: true,
      });
      if (committed) return after;
    }
    throw new AnonPassError('unavailable', 'The subscription is being changed by too many requests at once.');
  }

  /** Both expire together, some time after the subscription does. */
  #entries(record: SubscriptionRecord): Entry[] {
    const { clock, settings } = this.#base;
    const endMs = record.endedAt ?? record.until;
    const ttlMs =
      endMs === undefined ? undefined : Math.max(endMs - clock(), 0) + settings.keepEndedDays * DAY_MS;
    return [
      { key: recordKey(record.id), value: encodeRecord(record), ttlMs },
      { key: this.#codeKey(this.#code(record)), value: encodeRecord({ id: record.id }), ttlMs },
    ];
  }

  #code(record: SubscriptionRecord): string {
    const code =
      this.#codes.get(record) ?? makeCode(record.id, this.#base.vault.hash('code', record.id + record.salt));
    this.#codes.set(record, code);
    return code;
  }

  #codeKey(code: string): string {
    return keyInGroup('code', code, this.#base.vault.name('code-hash', code));
  }
}
