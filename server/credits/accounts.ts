/** Issue: an account gets one wallet, and a wallet's identity belongs to one account. */
import { toBase64url } from '../../protocol/base64url.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Store } from '../../protocol/store.ts';
import { readWalletRequest } from '../../wasm-crypto/credits/index.ts';
import { decodeRecord, encodeRecord } from '../records.ts';
import type { Service } from '../service.ts';
import { statusAt, type Subscription } from '../subscriptions/subscription.ts';
import { CREDITS_SERIES } from './keys.ts';
import { JOBS } from './online.ts';
import type { CreditsSettings } from './settings.ts';

/** It is kept for good, since a wallet can outlive its subscription. */
export interface Account {
  readonly id: string;
  readonly reference?: string | undefined;
}

interface Opened {
  readonly identity: string;
  readonly commitment: string;
  readonly answer: string;
}

const identityKey = (identity: string): string => `credits:identity:${identity}`;

export async function accountOf(store: Pick<Store, 'get'>, identity: string): Promise<Account | undefined> {
  const stored = await store.get(identityKey(identity));
  return stored === undefined ? undefined : decodeRecord<Account>(stored);
}

/** Stores `record` unless the key holds one, and gives whichever is durably there. */
async function firstWriter<T extends object>(store: Store, key: string, record: T): Promise<T> {
  for (;;) {
    const stored = await store.get(key);
    const value = stored ?? encodeRecord(record);
    if (await store.commit({ expect: [{ key, value: stored }], put: [{ key, value }], durable: true }))
      return decodeRecord<T>(value);
  }
}

/** A subscription that has run out is still an account: its wallet opens empty, for a reader who only buys articles. */
export async function openWallet(
  service: Service,
  settings: CreditsSettings,
  subscription: Subscription,
  message: Uint8Array,
): Promise<string> {
  const { store, keyring, workers, clock } = service;
  const request = readWalletRequest(message);
  const [identity, commitment] = [toBase64url(request.identity), toBase64url(request.commitment)];
  const slot = `credits:wallet:${subscription.id}`;
  const answerIn = (opened: Opened): string => {
    if (opened.identity === identity && opened.commitment === commitment) return opened.answer;
    throw new AnonPassError('already_registered', 'This code already has its wallet, on another device.');
  };

  const stored = await store.get(slot);
  if (stored !== undefined) return answerIn(await firstWriter(store, slot, decodeRecord<Opened>(stored)));

  const status = statusAt(subscription, clock());
  if (status === 'ended') throw new AnonPassError('subscription_ended', 'The subscription has ended.');
  const key = await keyring.find(toBase64url(request.keyId), CREDITS_SERIES);
  const balance = status === 'active' ? settings.openingBalance : 0;
  const answer = toBase64url(await workers.run('other', JOBS, 'issueWallet', { key, message, balance }));

  const { id, reference } = subscription;
  if ((await firstWriter<Account>(store, identityKey(identity), { id, reference })).id !== id) {
    throw new AnonPassError('already_registered', "This wallet's identity belongs to another account.");
  }
  return answerIn(await firstWriter(store, slot, { identity, commitment, answer }));
}
