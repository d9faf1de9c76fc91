/** The two halves of verifying a refresh. They run in a worker thread, which keeps the lists that it has decoded. */
import { LRUCache } from 'lru-cache';
import * as lists from '../../wasm-crypto/revocation/index.ts';
import { secretKeyOf } from '../workers/keys.ts';
import type { ProofJob } from '../workers/proofs.ts';

export interface RefreshJob extends ProofJob {
  readonly digest: string;
  /** Megabytes, so they are sent only to a thread that turns out not to have them. */
  readonly parts?: { readonly entries: Uint8Array; readonly polynomial: Uint8Array };
}

const known = new LRUCache<string, lists.ListWithPolynomial>({ max: 3 });

export function screen(job: ProofJob): void {
  lists.screenRefresh(secretKeyOf(job.keyId, job.key), job.message);
}

/** Undefined if it needs the `parts`. */
export function answer(job: RefreshJob): Uint8Array | undefined {
  if (job.parts && !known.has(job.digest)) {
    const list = new lists.RevocationList(job.parts.entries);
    known.set(job.digest, { list, polynomial: lists.decodePolynomial(job.parts.polynomial, list) });
  }
  const target = known.get(job.digest);
  return target && lists.answerRefresh(secretKeyOf(job.keyId, job.key), job.message, target);
}
