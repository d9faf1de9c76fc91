/** The table of docs/protocol.md: each token belongs to the first binding that claims it. */
import { epochEndMs } from '../../protocol/epochs.ts';
import type { Claim } from '../../protocol/store.ts';
import type { SessionRequest } from '../../wasm-crypto/index.ts';
import type { PublishedKey } from '../keys/keyring.ts';

/**
 * The store's entries for a request's tokens. Consecutive tokens have nothing in common but their key and seat,
 * so those are the group, and a claim of several is one atomic step on Redis Cluster too.
 */
export function tokenEntries(
  { keyId, epochSeconds }: PublishedKey,
  { seat, tokens }: Pick<SessionRequest, 'seat' | 'tokens'>,
  nowMs: number,
): Claim['keys'] {
  return tokens.map(({ epoch, token }) => ({
    key: `server:token1:{${keyId.slice(0, 16)}:${seat}}:${epoch}:${Buffer.from(token).toString('base64url')}`,
    // A full epoch past its end, for a replica whose clock is behind.
    ttlMs: Math.max(epochEndMs(epoch + 1, epochSeconds) - nowMs, epochSeconds * 1000),
  }));
}
