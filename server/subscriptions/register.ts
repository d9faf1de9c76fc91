/** Registration, the one identified call: a paid-up subscription gets one credential for each key. */
import { toBase64url } from '../../protocol/base64url.ts';
import { periodEndMs, periodStartMs } from '../../protocol/epochs.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { readRegistration } from '../../wasm-crypto/index.ts';
import type { PeriodKey } from '../keys/keyring.ts';
import { countHolder, keyRecordTtlMs } from '../keys/report.ts';
import { decodeRecord, encodeRecord } from '../records.ts';
import { enforcementOf } from '../revocation/enforcement.ts';
import type { Service } from '../service.ts';
import { PROOFS } from '../workers/pool.ts';
import { keyInGroup } from './records.ts';
import { statusAt, type Subscription } from './subscription.ts';

interface Registration {
  readonly commitment: string;
  readonly signature: string;
}

function checkEntitled(subscription: Subscription, key: PeriodKey, nowMs: number): void {
  if (nowMs >= periodEndMs(key)) throw new AnonPassError('wrong_epoch', "That key's period is over.");
  if (statusAt(subscription, nowMs) !== 'active')
    throw new AnonPassError('subscription_ended', 'The subscription has ended.');
  if (statusAt(subscription, periodStartMs(key)) !== 'active') {
    throw new AnonPassError('subscription_ended', "The subscription ends before that key's period begins.");
  }
}

/** Stores a registration unless its slot has one, and returns whichever is there. */
async function keepFirst(
  service: Service,
  key: PeriodKey,
  slot: string,
  mine: Registration,
): Promise<Registration> {
  const { store, clock } = service;
  const save = (expected: string | undefined, value: string): Promise<boolean> =>
    store.commit({
      expect: [{ key: slot, value: expected }],
      put: [{ key: slot, value, ttlMs: keyRecordTtlMs(key, clock()) }],
      durable: true,
    });
  if (await save(undefined, encodeRecord(mine))) {
    // The count is only shown to the operator, so it is no reason to withhold a credential.
    await countHolder(service, key).catch(() => undefined);
    return mine;
  }
  // The earlier write may be visible without having reached the disk or the replicas, so it is made again.
  const earlier = await store.get(slot);
  if (earlier !== undefined && (await save(earlier, earlier))) return decodeRecord(earlier);
  throw new AnonPassError('unavailable', 'The registration could not be stored. Send it again.');
}

/** Returns the signature, once it is safely stored. */
export async function register(
  service: Service,
  subscription: Subscription,
  message: Uint8Array,
): Promise<string> {
  const { store, keyring, workers, clock } = service;
  const request = readRegistration(message);
  const key = await keyring.find(toBase64url(request.keyId));
  const commitment = toBase64url(request.commitment);
  const clearance = await enforcementOf(service, key)?.clear(subscription, key);
  // A reissue starts a new generation, which may register again.
  const generation = clearance?.generation ? `:${clearance.generation}` : '';
  const slot = keyInGroup('registration', subscription.id, `${subscription.id}:${key.keyId}${generation}`);

  const stored = await store.get(slot);
  // A reader whose answer was lost can still collect it, even if the subscription has ended since.
  const isRepeat = stored !== undefined && decodeRecord<Registration>(stored).commitment === commitment;
  if (!isRepeat) checkEntitled(subscription, key, clock());
  const job = { keyId: key.keyId, key: key.secretKey, message, clearance };
  const signature = toBase64url(await workers.run('other', PROOFS, 'issueCredential', job));
  const kept = await keepFirst(service, key, slot, { commitment, signature });
  if (kept.commitment === commitment) return kept.signature;
  throw new AnonPassError(
    'already_registered',
    'This code already has its credential for this period, on another device.',
  );
}
