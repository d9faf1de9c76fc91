/** The server as a terminal: it moves wallets to the next key, redeems vouchers and sells articles. */
import { createHash } from 'node:crypto';
import { toBase64url } from '../../protocol/base64url.ts';
import { ARTICLE_TICKET_TYPE, Intent, ONLINE_TERMINAL, type ArticleClaims } from '../../protocol/credits.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { parseJson } from '../../protocol/http.ts';
import type { Transaction } from '../../wasm-crypto/credits/index.ts';
import { countHolder } from '../keys/report.ts';
import type { Service } from '../service.ts';
import { signTicket } from '../tickets.ts';
import { jobModule } from '../workers/pool.ts';
import { CREDITS_SERIES } from './keys.ts';
import { Posting, type Decision, type LedgerParts } from './ledger.ts';
import type { CreditsSettings } from './settings.ts';
import { redeemVoucher } from './vouchers.ts';

export const JOBS = jobModule<typeof import('./jobs.ts')>('#built/server/credits/jobs.js');

const declined = (reason: string): Decision => ({ change: 0, declined: reason });

function isPurchase({ transaction: { operation } }: Posting, intent: Intent | undefined): boolean {
  return intent?.for === 'article' && (operation === 'spend' || operation === 'vfy');
}

export class OnlineTerminal {
  readonly #service: Service;
  readonly #settings: CreditsSettings;
  readonly #parts: LedgerParts;

  constructor(service: Service, settings: CreditsSettings) {
    this.#service = service;
    this.#settings = settings;
    this.#parts = {
      terminal: ONLINE_TERMINAL,
      store: service.store,
      clock: service.clock,
      findKey: (keyId) => service.keyring.find(keyId, CREDITS_SERIES),
      check: (job) => service.workers.run('other', JOBS, 'checkTransaction', job),
    };
  }

  /** Every valid proof on an unspent serial gets a new state, whatever it is for: the holder has given up the old one. */
  async transact(
    message: Uint8Array,
    intentText: string,
    limitUnpaid: () => Promise<void>,
  ): Promise<{ answer: string; declined?: string | undefined; ticket?: string }> {
    const posting = new Posting(this.#parts, message);
    if (!createHash('sha256').update(intentText).digest().equals(posting.transaction.purpose)) {
      throw new AnonPassError('bad_proof', 'The transaction was made for another purpose.');
    }
    const intent = Intent.safeParse(parseJson(intentText)).data;
    // One wallet could otherwise fill the store with serials for nothing. A refusal here spends no state.
    if (!isPurchase(posting, intent) || posting.transaction.amount === 0) await limitUnpaid();
    const { answer, change, declined, at, isFirst } = await posting.settle(
      await this.#decide(posting, intent),
    );
    if (isFirst) await this.#countMove(posting.transaction);
    if (intent?.for !== 'article' || declined !== undefined) return { answer, declined };

    const { keyring, settings, clock } = this.#service;
    // Counted from the payment, so that a repeat gets no more time.
    const exp = Math.ceil(at / 1000) + this.#settings.articleSeconds;
    const claims: ArticleClaims = {
      iss: settings.origin,
      sub: intent.binding,
      art: intent.article,
      paid: Math.abs(change),
      exp,
    };
    return { answer, ticket: signTicket(keyring.ticketKeyAt(clock()), claims, ARTICLE_TICKET_TYPE) };
  }

  async #countMove({ keyId, nextKeyId }: Transaction): Promise<void> {
    if (Buffer.compare(keyId, nextKeyId) !== 0)
      await countHolder(this.#service, await this.#parts.findKey(toBase64url(nextKeyId)));
  }

  async #decide(posting: Posting, intent: Intent | undefined): Promise<Decision> {
    const { operation, amount } = posting.transaction;
    if (isPurchase(posting, intent)) return { change: -amount };
    if (intent?.for === 'move') return { change: 0 };
    if (intent?.for !== 'top-up' || operation !== 'accum') return declined('The server does not offer that.');

    // The serial comes first, or a forged or copied wallet could use the voucher up for nothing.
    const settled = await posting.hold();
    if (settled) return settled;
    const redeemed = await redeemVoucher(this.#service, intent.voucher, amount, posting.id);
    return redeemed
      ? { change: amount }
      : declined('That is not a voucher of this service, or it has been used.');
  }
}
