/**
 * Answers refreshes. The proof about the list can cost seconds, so it is verified only for the holder of a
 * credential, once for each of its epochs, and in threads that no login or re-up waits for.
 */
import { createHash } from 'node:crypto';
import { toBase64url } from '../../protocol/base64url.ts';
import { epochAt, epochStartMs } from '../../protocol/epochs.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { headAt } from '../../protocol/revocation/heads.ts';
import { readRefresh } from '../../wasm-crypto/revocation/index.ts';
import type { Base } from '../base.ts';
import type { Keyring, PeriodKey } from '../keys/keyring.ts';
import { encodeRecord, readRecord } from '../records.ts';
import { wrongEpoch } from '../sessions/rules.ts';
import { tokenEntries } from '../sessions/token-table.ts';
import { jobModule, type WorkerPool } from '../workers/pool.ts';
import type { RefreshJob } from './refresh-jobs.ts';
import type { Schedule } from './schedule.ts';
import type { Shelf } from './shelf.ts';

const JOBS = jobModule<typeof import('./refresh-jobs.ts')>('#built/server/revocation/refresh-jobs.js');
const MIN_CACHE_MS = 60_000;

export interface Refreshing extends Base {
  readonly keyring: Keyring;
  readonly schedule: Schedule;
  readonly shelf: Shelf;
  readonly verifiers: WorkerPool;
}

/** A refusal is kept too, or one bad request could be sent again and again at the full price. */
type Outcome =
  { readonly signature: string } | { readonly code: 'malformed' | 'bad_proof'; readonly message: string };

export class Refreshes {
  readonly #parts: Refreshing;
  readonly #running = new Map<string, Promise<Outcome>>();

  constructor(parts: Refreshing) {
    this.#parts = parts;
  }

  /** Returns the signature. */
  async answer(message: Uint8Array): Promise<string> {
    const id = createHash('sha256').update(message).digest('base64url');
    if (!this.#running.has(id)) {
      this.#running.set(
        id,
        this.#outcome(id, message).finally(() => this.#running.delete(id)),
      );
    }
    const outcome = await this.#running.get(id)!;
    if ('signature' in outcome) return outcome.signature;
    throw new AnonPassError(outcome.code, outcome.message);
  }

  async #outcome(id: string, message: Uint8Array): Promise<Outcome> {
    const { store, keyring, verifiers, clock } = this.#parts;
    const request = readRefresh(message);
    const key = await keyring.find(toBase64url(request.keyId));
    const cacheKey = `server:refresh1:${id}`;
    const cached = await readRecord<Outcome>(store, cacheKey);
    if (cached) return cached;

    const digest = toBase64url(request.digest);
    await this.#checkTarget(key, request.epoch, request.version, digest);
    const job = { keyId: key.keyId, key: key.secretKey, message };
    await verifiers.run('other', JOBS, 'screen', job);
    if ((await store.claim({ value: id, keys: tokenEntries(key, request, clock()) })) !== 'claimed') {
      throw new AnonPassError('already_logged_in', 'This credential has had its refresh for this epoch.');
    }

    const outcome = await this.#verify({ ...job, digest });
    const ttlMs = Math.max(MIN_CACHE_MS, epochStartMs(2, key.epochSeconds));
    await store.commit({ put: [{ key: cacheKey, value: encodeRecord(outcome), ttlMs }] });
    return outcome;
  }

  async #checkTarget(
    { epochSeconds }: PeriodKey,
    epoch: number,
    version: number,
    digest: string,
  ): Promise<void> {
    const { schedule, clock } = this.#parts;
    const current = epochAt(clock(), epochSeconds);
    // The one before is allowed, since a long request on a slow line can outlast its epoch.
    if (epoch !== current && epoch !== current - 1) throw wrongEpoch('A refresh is for the current epoch.');
    const head = await schedule.find((other) => other.version === version && other.digest === digest);
    const inForce = headAt(
      await schedule.settledUpTo(current, epochSeconds),
      epochStartMs(current, epochSeconds),
    );
    if (!head || version < (inForce?.version ?? 0)) {
      throw new AnonPassError('stale_list', 'That version of the list is neither in force nor announced.');
    }
  }

  /** It goes ahead of requests that are not yet screened, since anybody can send those. */
  async #verify(job: RefreshJob): Promise<Outcome> {
    const { verifiers, shelf } = this.#parts;
    const withParts = async (): Promise<RefreshJob> => ({
      ...job,
      parts: {
        entries: await shelf.bytes(job.digest, 'entries'),
        polynomial: await shelf.bytes(job.digest, 'polynomial'),
      },
    });
    try {
      const signature =
        (await verifiers.run('login', JOBS, 'answer', job)) ??
        (await verifiers.run('login', JOBS, 'answer', await withParts()));
      return { signature: toBase64url(signature!) };
    } catch (error) {
      if (!(error instanceof AnonPassError) || (error.code !== 'malformed' && error.code !== 'bad_proof'))
        throw error;
      return { code: error.code, message: error.message };
    }
  }
}
