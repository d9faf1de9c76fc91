/** The arithmetic of credits. The server runs it in its worker threads, and a terminal runs it directly. */
import * as credits from '../../wasm-crypto/credits/index.ts';
import { secretKeyOf } from '../workers/keys.ts';
import type { CreditsKey } from './keys.ts';

export function issueWallet(job: { key: CreditsKey; message: Uint8Array; balance: number }): Uint8Array {
  return credits.issueWallet(secretKeyOf(job.key.keyId, job.key.secretKey), job.message, job.balance);
}

export interface TransactionJob {
  readonly terminal: string;
  readonly key: CreditsKey;
  readonly nextKey: CreditsKey;
  readonly message: Uint8Array;
  /** Without it the transaction is only verified. */
  readonly change?: number | undefined;
}

export interface Checked {
  readonly record: Uint8Array;
  readonly answer?: Uint8Array | undefined;
}

export function checkTransaction({ terminal, key, nextKey, message, change }: TransactionJob): Checked {
  const keys = {
    terminal,
    key: secretKeyOf(key.keyId, key.secretKey),
    nextKey: secretKeyOf(nextKey.keyId, nextKey.secretKey),
  };
  const verified = credits.verifyTransaction(keys, message);
  return { record: verified.record, answer: change === undefined ? undefined : verified.answer(change) };
}
