/** What the service publishes. It depends only on the store and the settings, so all replicas give the same. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Descriptor, Gateway } from '../protocol/descriptor.ts';
import type { Service } from './service.ts';

const STORE_PATIENCE_MS = 2000;

export async function describe(
  { keyring, revocation, settings, clock }: Service,
  gateways: readonly Gateway[],
): Promise<Descriptor> {
  // Without the store, the keys last read are still the right ones to publish.
  await Promise.race([
    Promise.allSettled([keyring.refresh(), revocation?.refresh()]),
    sleep(STORE_PATIENCE_MS, undefined, { ref: false }),
  ]);
  const { name, maxEpochs, contact, turnstile, credits } = settings;
  return {
    version: 1,
    name,
    now: clock(),
    maxEpochs,
    ...keyring.published(),
    gateways: [...gateways],
    contact,
    revocation: revocation?.published(),
    credits: credits && { articleSeconds: credits.articleSeconds },
    turnstile: turnstile && { epochs: turnstile.epochs },
  };
}
