/** Issue: an account gets one wallet, and a wallet's identity belongs to one account. */
import { toBase64url } from '../../protocol/base64url.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Store } from '../../protocol/store.ts';
import { readWalletRequest } from '../../wasm-crypto/credits/index.ts';
import type { PeriodKey } from '../keys/keyring.ts';
import { countHolder } from '../keys/report.ts';
import { keepFirst, readRecord } from '../records.ts';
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

export function accountOf(store: Pick<Store, 'get'>, identity: string): Promise<Account | undefined> {
  return readRecord(store, identityKey(identity));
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
  const answerIn = async (opened: Opened, key?: PeriodKey): Promise<string> => {
    const { kept, isFirst } = await keepFirst(store, slot, opened);
    if (isFirst && key) await countHolder(service, key);
    if (kept.identity === identity && kept.commitment === commitment) return kept.answer;
    throw new AnonPassError('already_registered', 'This code already has its wallet, on another device.');
  };

  const earlier = await readRecord<Opened>(store, slot);
  if (earlier) return answerIn(earlier);

  const status = statusAt(subscription, clock());
  if (status === 'ended') throw new AnonPassError('subscription_ended', 'The subscription has ended.');
  const key = await keyring.find(toBase64url(request.keyId), CREDITS_SERIES);
  const balance = status === 'active' ? settings.openingBalance : 0;
  const answer = toBase64url(await workers.run('other', JOBS, 'issueWallet', { key, message, balance }));

  const { id, reference } = subscription;
  if ((await keepFirst<Account>(store, identityKey(identity), { id, reference })).kept.id !== id) {
    throw new AnonPassError('already_registered', "This wallet's identity belongs to another account.");
  }
  return answerIn({ identity, commitment, answer }, key);
}
