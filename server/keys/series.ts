/** The lines of keys that a service keeps. */
import { generateKey, initCrypto, KEY_KIND } from '../../wasm-crypto/index.ts';
import { creditsSeries } from '../credits/keys.ts';
import type { ServerSettings } from '../settings.ts';
import { SUBSCRIPTION_SERIES } from './keyring.ts';
import type { KeySeries } from './ring.ts';

export function keySeries(settings: ServerSettings): KeySeries[] {
  const subscription: KeySeries = {
    name: SUBSCRIPTION_SERIES,
    // One epoch more, for a replica whose clock is behind.
    keepMs: ({ epochSeconds }) => epochSeconds * 1000,
    async generate(terms) {
      await initCrypto();
      return generateKey({
        ...terms,
        kind: settings.revocation.enabled ? KEY_KIND.revocable : KEY_KIND.subscription,
      });
    },
  };
  return settings.credits ? [subscription, creditsSeries(settings.credits)] : [subscription];
}
