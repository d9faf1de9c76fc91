/** One server's view of the keys. A key is used only after the store has it, so replicas that race end up with the same. */
import { createPrivateKey, type KeyObject } from 'node:crypto';
import { fromBase64url } from '../../protocol/base64url.ts';
import type { Descriptor } from '../../protocol/descriptor.ts';
import type { Period } from '../../protocol/epochs.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Base } from '../base.ts';
import { encodeRecord, parseRecord } from '../records.ts';
import { advance, EMPTY_RING, RING_KEY, type KeySeries, type Ring } from './ring.ts';

export const SUBSCRIPTION_SERIES = 'subscription';
const MAX_SKEW_MS = 3_600_000;

export interface PublishedKey extends Period {
  readonly keyId: string;
  readonly seats: number;
  readonly publicKey: Uint8Array;
}

export interface PeriodKey extends PublishedKey {
  readonly series: string;
  readonly secretKey: Uint8Array;
  readonly dropAt: number;
}

export interface TicketKey {
  readonly kid: string;
  readonly privateKey: KeyObject;
  readonly signsFrom: number;
}

export const unknownKey = (): AnonPassError =>
  new AnonPassError('unknown_key', 'The service has no such key. Fetch its descriptor again.');

const wrongClock = (): AnonPassError =>
  new AnonPassError(
    'unavailable',
    "This machine's clock and the store's are over an hour apart, so no key is changed.",
  );

/** How far this machine is ahead of the store, which may keep the system's time or the clock that was passed in. */
async function skewMs({ store, clock }: Base): Promise<number> {
  const before = [Date.now(), clock()];
  const storeMs = await store.time();
  return before.map((nowMs) => nowMs - storeMs).reduce((a, b) => (Math.abs(a) < Math.abs(b) ? a : b));
}

export class Keyring {
  readonly #base: Base;
  readonly #series: readonly KeySeries[];
  #ring = EMPTY_RING;
  #periodKeys: readonly PeriodKey[] = [];
  #ticketKeys: readonly TicketKey[] = [];
  #refreshing: Promise<void> | undefined;

  /** Call `refresh` before anything else, and then every second or so. */
  constructor(base: Base, series: readonly KeySeries[]) {
    this.#base = base;
    this.#series = series;
  }

  /** Reads the store, and turns keys over if it is time. Callers share one read. */
  refresh(): Promise<void> {
    return (this.#refreshing ??= this.#synchronise().finally(() => (this.#refreshing = undefined)));
  }

  /** Oldest first. */
  keysOf(series: string): PeriodKey[] {
    return this.#periodKeys.filter((key) => key.series === series);
  }

  /** Throws `unknown_key`, but only after asking the store, since another replica may just have published it. */
  async find(keyId: string, series: string = SUBSCRIPTION_SERIES): Promise<PeriodKey> {
    const known = (): PeriodKey | undefined => this.keysOf(series).find((key) => key.keyId === keyId);
    if (!known()) await this.refresh();
    const key = known();
    if (!key) throw unknownKey();
    return key;
  }

  ticketKeyAt(nowMs: number): TicketKey {
    return this.#ticketKeys.findLast((key) => key.signsFrom <= nowMs) ?? this.#ticketKeys[0]!;
  }

  published(): Pick<Descriptor, 'keys' | 'ticketKeys'> {
    return {
      keys: this.#ring.periodKeys.map((key) => key.publicKey),
      ticketKeys: { keys: this.#ring.ticketKeys.map((key) => ({ ...key.jwk })) },
    };
  }

  async #synchronise(): Promise<void> {
    const { store, clock } = this.#base;
    for (;;) {
      const nowMs = clock();
      const [text, aheadMs] = await Promise.all([store.get(RING_KEY), skewMs(this.#base)]);
      const stored = parseRecord<Ring>(text) ?? EMPTY_RING;
      // A store that was wiped or rolled back gets the keys again, since readers hold credentials under them.
      const newest = stored.revision >= this.#ring.revision ? stored : this.#ring;
      // A machine whose clock is ahead would drop the keys in use, for every replica and for good.
      const isTrusted = Math.abs(aheadMs) <= MAX_SKEW_MS;
      const dropMs = isTrusted ? nowMs - Math.max(aheadMs, 0) : nowMs;
      const next = await advance(this.#base, newest, this.#series, { nowMs, dropMs });
      if (next === stored) return this.#adopt(next);
      if (!isTrusted) throw wrongClock();
      const put = [{ key: RING_KEY, value: encodeRecord(next) }];
      if (await store.commit({ expect: [{ key: RING_KEY, value: text }], put, durable: true }))
        return this.#adopt(next);
    }
  }

  #adopt(ring: Ring): void {
    if (encodeRecord(ring) === encodeRecord(this.#ring)) return;
    const { vault } = this.#base;
    const periodKeys = ring.periodKeys.map(({ sealed, ...key }) => ({
      ...key,
      publicKey: fromBase64url(key.publicKey),
      secretKey: vault.open(key.keyId, sealed),
    }));
    this.#ticketKeys = ring.ticketKeys.map(({ jwk: { kid }, sealed, signsFrom }) => ({
      kid,
      signsFrom,
      privateKey: createPrivateKey({
        key: Buffer.from(vault.open(kid, sealed)),
        format: 'der',
        type: 'pkcs8',
      }),
    }));
    this.#periodKeys = periodKeys;
    this.#ring = ring;
  }
}
