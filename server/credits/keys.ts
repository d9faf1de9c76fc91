/** The line of credits keys. They last longer than subscription keys, since a balance must outlive a quiet spell. */
import { generateCreditsKey } from '../../wasm-crypto/credits/index.ts';
import { initCrypto } from '../../wasm-crypto/index.ts';
import type { KeySeries } from '../keys/ring.ts';
import { DAY_MS } from '../subscriptions/subscription.ts';
import type { CreditsSettings } from './settings.ts';

export const CREDITS_SERIES = 'credits';

export interface CreditsKey {
  readonly keyId: string;
  readonly secretKey: Uint8Array;
  /** When the key is no longer accepted, in unix milliseconds. */
  readonly dropAt: number;
}

export function creditsSeries({ period, keepDays }: CreditsSettings): KeySeries {
  return {
    name: CREDITS_SERIES,
    period,
    keepMs: () => keepDays * DAY_MS,
    async generate(terms) {
      await initCrypto();
      return generateCreditsKey(terms);
    },
  };
}

/** A spent serial outlives its key by a margin for clocks that are wrong. */
export function serialTtlMs(key: CreditsKey, nowMs: number): number {
  return Math.max(key.dropAt - nowMs, 0) + 7 * DAY_MS;
}
