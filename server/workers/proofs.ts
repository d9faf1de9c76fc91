/** The jobs of registration, login and re-up. They run in a worker thread, which keeps the keys that it has decoded. */
import { LRUCache } from 'lru-cache';
import * as crypto from '../../wasm-crypto/index.ts';

export interface ProofJob {
  readonly keyId: string;
  /** The key's bytes: secret where the job's name does not say otherwise. */
  readonly key: Uint8Array;
  readonly message: Uint8Array;
}

function cached<Key extends object>(decode: (bytes: Uint8Array) => Key): (job: ProofJob) => Key {
  const keys = new LRUCache<string, Key, Uint8Array>({
    max: 8,
    memoMethod: (_id, _old, { context }) => decode(context),
  });
  return (job) => keys.memo(job.keyId, { context: job.key });
}

export const secretKeyOf = cached(crypto.decodeSecretKey);
const publicKeyOf = cached(crypto.decodePublicKey);

/** Answering shows that a thread has started and loaded this module. */
export function ping(): void {}

export function issueCredential(
  job: ProofJob & { readonly clearance?: crypto.Clearance | undefined },
): Uint8Array {
  return crypto.issueCredential(secretKeyOf(job), job.message, job.clearance);
}

export function verifyLogin(job: ProofJob): void {
  crypto.verifyLogin(secretKeyOf(job), job.message);
}

export function verifyLoginWithPublicKey(job: ProofJob): void {
  crypto.verifyLogin(publicKeyOf(job), job.message);
}

export function verifyReup(job: ProofJob): void {
  crypto.verifyReup(secretKeyOf(job), job.message);
}
