/** The jobs of registration, login and re-up. They run in a worker thread. */

import * as crypto from '../../wasm-crypto/index.ts';
import { publicKeyOf, secretKeyOf } from './keys.ts';

export interface ProofJob {
  readonly keyId: string;
  /** The key's bytes: secret where the job's name does not say otherwise. */
  readonly key: Uint8Array;
  readonly message: Uint8Array;
}

/** Answering shows that a thread has started and loaded this module. */
export function ping(): void {}

export function issueCredential(
  job: ProofJob & { readonly clearance?: crypto.Clearance | undefined },
): Uint8Array {
  return crypto.issueCredential(secretKeyOf(job.keyId, job.key), job.message, job.clearance);
}

export function verifyLogin(job: ProofJob): void {
  crypto.verifyLogin(secretKeyOf(job.keyId, job.key), job.message);
}

export function verifyLoginWithPublicKey(job: ProofJob): void {
  crypto.verifyLogin(publicKeyOf(job.keyId, job.key), job.message);
}

export function verifyReup(job: ProofJob): void {
  crypto.verifyReup(secretKeyOf(job.keyId, job.key), job.message);
}
