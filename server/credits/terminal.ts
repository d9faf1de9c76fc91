/** A till, a charging point or any other place that gives and takes credits, with or without a network. */
import { createHash, randomBytes } from 'node:crypto';
import * as z from 'zod/mini';
import { fromBase64url, toBase64url } from '../../protocol/base64url.ts';
import { Offer } from '../../protocol/credits.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Store } from '../../protocol/store.ts';
import { NONCE_BYTES } from '../../wasm-crypto/credits/index.ts';
import { initCrypto } from '../../wasm-crypto/index.ts';
import { decodeRecord, encodeRecord, keepFirst, readRecord } from '../records.ts';
import { checkTransaction } from './jobs.ts';
import { Posting, useOnce, type Decision, type LedgerParts } from './ledger.ts';
import { MAX_AMOUNT } from './settings.ts';
import { readTerminalFile, type TerminalFile } from './terminal-file.ts';
import { uploadRecords } from './upload.ts';

const OFFER_MS = 15 * 60_000;

export interface TerminalOptions {
  /** The text that `anonpass credits terminal ID` writes. Get a new one in each key period. */
  readonly file: string;
  /**
   * A store of its own makes the terminal an offline one. With the server's, it refuses a copied wallet at once.
   * Keep one store for each id: two would both answer one request, and their records would name nobody.
   */
  readonly store: Store;
  readonly clock?: () => number;
}

/** `answer` goes back to the wallet, even when the transaction is declined. */
export interface Receipt {
  /** The nonce of the offer. */
  readonly offer: string;
  readonly answer: Uint8Array;
  readonly change: number;
  readonly declined?: string | undefined;
  /** False when the wallet has only asked again: hand over nothing a second time. */
  readonly isFirst: boolean;
}

/** The wallet covers `amount`, and waits for `settle`. */
export interface Reservation {
  readonly offer: string;
  readonly amount: number;
  readonly since: number;
  /** False when the wallet has only asked again: start nothing a second time. */
  readonly isFirst: boolean;
}

interface OpenReservation extends Omit<Reservation, 'isFirst'> {
  readonly message: string;
}

export class Terminal {
  readonly #file: TerminalFile;
  readonly #store: Store;
  readonly #parts: LedgerParts;

  constructor({ file, store, clock = Date.now }: TerminalOptions) {
    const { terminal, keys } = (this.#file = readTerminalFile(file));
    this.#store = store;
    this.#parts = {
      terminal,
      store,
      clock,
      check: (job) => initCrypto().then(() => checkTransaction(job)),
      async findKey(keyId) {
        const key = keys.find((one) => one.keyId === keyId && clock() < one.dropAt);
        if (key) return { ...key, secretKey: fromBase64url(key.secretKey) };
        throw new AnonPassError(
          'unknown_key',
          "The terminal does not have the wallet's key. It may need a new file.",
        );
      },
    };
  }

  /** Terms to show one wallet, within a quarter of an hour. Throws `malformed`. */
  async offer(terms: Pick<Offer, 'operation' | 'amount' | 'description'>): Promise<Offer> {
    const nonce = toBase64url(randomBytes(NONCE_BYTES));
    const { data: offer } = z.safeParse(Offer, {
      ...terms,
      version: 1,
      terminal: this.#file.terminal,
      nonce,
    });
    if (!offer || offer.amount > MAX_AMOUNT) {
      throw new AnonPassError(
        'malformed',
        `An offer has an operation, an amount from 0 to ${MAX_AMOUNT}, and up to 200 characters of description.`,
      );
    }
    const purpose = createHash('sha256').update(offer.description).digest();
    const put = [{ key: this.#offerKey({ ...offer, purpose }), value: encodeRecord({}), ttlMs: OFFER_MS }];
    await this.#store.commit({ put, durable: true });
    return offer;
  }

  /**
   * Takes a wallet's request, however late and however often. A request that matches no open offer is declined.
   * Throws `malformed`, `bad_proof`, `unknown_key` or `already_spent`.
   */
  async accept(request: Uint8Array): Promise<Receipt | Reservation> {
    const posting = new Posting(this.#parts, request);
    const { operation, amount } = posting.transaction;
    const nonce = toBase64url(posting.transaction.nonce);
    const settled = await posting.hold();
    if (settled) return this.#settle(posting, settled);

    if (!(await useOnce(this.#store, this.#offerKey({ ...posting.transaction, nonce }), posting.id))) {
      return this.#settle(posting, {
        change: 0,
        declined: 'The offer has run out, or another wallet took it.',
      });
    }
    if (operation !== 'reserve')
      return this.#settle(posting, { change: operation === 'accum' ? amount : 0 - amount });

    const open: OpenReservation = {
      offer: nonce,
      amount,
      since: this.#parts.clock(),
      message: toBase64url(request),
    };
    const { kept, isFirst } = await keepFirst(this.#store, this.#reservationKey(nonce), open);
    return { offer: nonce, amount, since: kept.since, isFirst };
  }

  /** Ends a reservation with a cost (below 0) or a reward, of at most its amount. Throws `not_found` or `malformed`. */
  async settle(offer: string, change: number): Promise<Receipt> {
    const key = this.#reservationKey(offer);
    const open = await readRecord<OpenReservation>(this.#store, key);
    if (!open) throw new AnonPassError('not_found', 'There is no such open reservation.');

    const receipt = await this.#settle(new Posting(this.#parts, fromBase64url(open.message)), { change });
    await this.#tidy(key);
    return receipt;
  }

  /** Takes the whole amount of each reservation older than `ageMs`. A wallet that comes back still gets its answer. */
  async settleAbandoned(ageMs: number): Promise<Receipt[]> {
    const receipts: Receipt[] = [];
    for await (const { value } of this.#store.scan(this.#reservationKey(''))) {
      const { offer, amount, since } = decodeRecord<OpenReservation>(value);
      if (since + ageMs <= this.#parts.clock()) receipts.push(await this.settle(offer, 0 - amount));
    }
    return receipts;
  }

  /** Sends the server the records that it has not had, and gives their number. */
  upload(): Promise<number> {
    return uploadRecords(this.#store, this.#file);
  }

  async #settle(posting: Posting, decision: Decision): Promise<Receipt> {
    const { answer, change, declined, isFirst } = await posting.settle(decision);
    const nonce = toBase64url(posting.transaction.nonce);
    if (declined === undefined) await this.#tidy(this.#offerKey({ ...posting.transaction, nonce }));
    return { offer: nonce, answer: fromBase64url(answer), change, declined, isFirst };
  }

  /** The wallet has paid by now. Failing here would lose the one receipt that says to deliver. */
  async #tidy(key: string): Promise<void> {
    await this.#store.commit({ remove: [key] }).catch(() => undefined);
  }

  /** All the terms are in the key, so a request on other terms finds no offer. */
  #offerKey(terms: { nonce: string; operation: string; amount: number; purpose: Uint8Array }): string {
    return `credits:offer:${this.#file.terminal}:${terms.nonce}:${terms.operation}:${terms.amount}:${toBase64url(terms.purpose)}`;
  }

  #reservationKey(offer: string): string {
    return `credits:reservation:${this.#file.terminal}:${offer}`;
  }
}
