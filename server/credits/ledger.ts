/**
 * Spent serials. A serial belongs to the first valid request that shows it, and gets one answer, which is on
 * disk before anyone sees it. Every step can be repeated, so a request that is sent again finishes the job.
 */
import { createHash } from 'node:crypto';
import { toBase64url } from '../../protocol/base64url.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Store } from '../../protocol/store.ts';
import { readTransaction, type Transaction } from '../../wasm-crypto/credits/index.ts';
import { encodeRecord, parseRecord } from '../records.ts';
import type { Checked, TransactionJob } from './jobs.ts';
import { serialTtlMs, type CreditsKey } from './keys.ts';

export const SERIAL_PREFIX = 'credits:serial:';
export const serialKey = (serial: Uint8Array): string => SERIAL_PREFIX + toBase64url(serial);

export interface Decision {
  readonly change: number;
  readonly declined?: string | undefined;
}

export interface Settlement extends Decision {
  readonly answer: string;
  readonly at: number;
}

export interface Spent {
  /** The record that could name a double spender. */
  readonly record: string;
  /** The request's SHA-256. A record that a terminal has uploaded has none. */
  readonly request?: string;
  readonly settlement?: Settlement;
}

export interface LedgerParts {
  readonly terminal: string;
  readonly store: Pick<Store, 'get' | 'commit'>;
  readonly clock: () => number;
  findKey(keyId: string): Promise<CreditsKey>;
  check(job: TransactionJob): Promise<Checked>;
}

/** One request's place in the ledger. */
export class Posting {
  readonly transaction: Transaction;
  /** Names the request: whatever it uses up is marked with this. */
  readonly id: string;
  readonly #parts: LedgerParts;
  readonly #message: Uint8Array;
  readonly #key: string;

  /** Throws `malformed`. */
  constructor(parts: LedgerParts, message: Uint8Array) {
    this.transaction = readTransaction(message);
    this.id = createHash('sha256').update(message).digest('base64url');
    this.#parts = parts;
    this.#message = message;
    this.#key = serialKey(this.transaction.serial);
  }

  /** Takes the serial and leaves the amount open. Gives the settlement if there is one already. */
  async hold(): Promise<Settlement | undefined> {
    return (await this.#post(undefined)).spent.settlement;
  }

  /** The first decision stands. `isFirst` is true for at most one call, ever. */
  async settle(decision: Decision): Promise<Settlement & { readonly isFirst: boolean }> {
    const { spent, isFirst } = await this.#post(decision);
    return { ...spent.settlement!, isFirst };
  }

  async #post(decision: Decision | undefined): Promise<{ spent: Spent; isFirst: boolean }> {
    const { store, clock, terminal } = this.#parts;
    const key = await this.#parts.findKey(toBase64url(this.transaction.keyId));
    for (;;) {
      const stored = await store.get(this.#key);
      let spent = parseRecord<Spent>(stored);
      // The second request is not kept: nothing was lost to it, so nobody need be named.
      if (spent && spent.request !== this.id) {
        throw new AnonPassError(
          'already_spent',
          'This state of the wallet was used before. The wallet has been copied.',
        );
      }
      const isFirst = spent === undefined || (decision !== undefined && spent.settlement === undefined);
      if (spent === undefined || isFirst) {
        const nextKey = await this.#parts.findKey(toBase64url(this.transaction.nextKeyId));
        const { record, answer } = await this.#parts.check({
          terminal,
          key,
          nextKey,
          message: this.#message,
          change: decision?.change,
        });
        const settlement = decision && answer && { ...decision, answer: toBase64url(answer), at: clock() };
        spent = { record: toBase64url(record), request: this.id, ...(settlement && { settlement }) };
      }
      // A repeat is written again too: the first write may have been seen without reaching the disk.
      const put = [{ key: this.#key, value: encodeRecord(spent), ttlMs: serialTtlMs(key, clock()) }];
      if (await store.commit({ expect: [{ key: this.#key, value: stored }], put, durable: true }))
        return { spent, isFirst };
    }
  }
}

/**
 * Uses up something that is good once, such as a voucher, for one request. Gives its record, or undefined
 * if there is none or another request has used it. Call it only while that request holds its serial.
 */
export async function useOnce<T extends object>(
  store: Pick<Store, 'get' | 'commit'>,
  key: string,
  usedBy: string,
): Promise<T | undefined> {
  for (;;) {
    const stored = await store.get(key);
    const record = parseRecord<T & { usedBy?: string }>(stored);
    if (record === undefined || (record.usedBy ?? usedBy) !== usedBy) return undefined;
    const put = [{ key, value: encodeRecord({ ...record, usedBy }) }];
    if (await store.commit({ expect: [{ key, value: stored }], put, durable: true })) return record;
  }
}
