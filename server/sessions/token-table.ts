/** The table of docs/protocol.md: each token belongs to the first binding that claims it. */
import { toBase64url } from '../../protocol/base64url.ts';
import { epochEndMs } from '../../protocol/epochs.ts';
import type { Claim, Store } from '../../protocol/store.ts';

export type TableStore = Pick<Store, 'claim' | 'get'>;

/** One credential's tokens for consecutive epochs on one seat. */
export interface TokenRun {
  readonly keyId: string;
  readonly epochSeconds: number;
  readonly seat: number;
  /** The epoch of the first token. */
  readonly epoch: number;
  readonly tokens: readonly Uint8Array[];
}

/**
 * Consecutive tokens have nothing in common but their key and seat, so those are the group,
 * and a claim of several is one atomic step on Redis Cluster too.
 */
export function tokenEntries(run: TokenRun, nowMs: number): Claim['keys'] {
  const { keyId, epochSeconds, seat, epoch } = run;
  return run.tokens.map((token, i) => ({
    key: `server:token1:{${keyId.slice(0, 16)}:${seat}}:${epoch + i}:${toBase64url(token)}`,
    // A full epoch past its end, for a replica whose clock is behind.
    ttlMs: Math.max(epochEndMs(epoch + i + 1, epochSeconds) - nowMs, epochSeconds * 1000),
  }));
}
