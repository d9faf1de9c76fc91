/** A turnstile takes a login from a QR code. Whoever saw the code could show it again, so no repeat may succeed. */
import { randomUUID } from 'node:crypto';
import type { FastifyInstance } from 'fastify';
import { toBase64url } from '../../protocol/base64url.ts';
import { epochEndMs } from '../../protocol/epochs.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import { PATHS } from '../../protocol/http.ts';
import type { Store } from '../../protocol/store.ts';
import { readLogin } from '../../wasm-crypto/index.ts';
import { bearerOf, call, digestOf, messageOf } from '../http.ts';
import type { PublishedKey } from '../keys/keyring.ts';
import type { Clock } from '../options.ts';
import { checkRequest, lastEpochOf, wrongEpoch } from '../sessions/rules.ts';
import { tokenEntries } from '../sessions/token-table.ts';
import type { TurnstileSettings } from './settings.ts';

export interface Turnstile<Key extends PublishedKey> {
  readonly settings: TurnstileSettings;
  readonly store: Pick<Store, 'claim'>;
  readonly clock: Clock;
  /** Throws `unknown_key`. */
  findKey(keyId: string): Promise<Key>;
  /** Throws `malformed` or `bad_proof`. */
  verify(key: Key, message: Uint8Array): Promise<void>;
}

/** Returns the end of the lock-out, in unix seconds. */
async function admit<Key extends PublishedKey>(
  turnstile: Turnstile<Key>,
  message: Uint8Array,
): Promise<number> {
  const { settings, store, clock } = turnstile;
  const request = readLogin(message);
  const key = await turnstile.findKey(toBase64url(request.keyId));
  // A key has no tokens past its period, and a gate must not stay shut for the period's last epochs.
  const count = Math.min(settings.epochs, Math.max(1, key.lastEpoch - request.epoch + 1));
  if (request.count !== count) throw new AnonPassError('malformed', `The pass must ask for ${count} epochs.`);
  if (checkRequest(request, key, settings.epochs + 1, clock()) > 0)
    throw wrongEpoch('The code is not valid yet.');
  await turnstile.verify(key, message);

  // All or none, so that a refused scan does not lengthen the lock-out.
  const keys = tokenEntries(key, request, clock());
  if ((await store.claim({ value: randomUUID(), keys, allOrNone: true })) !== 'claimed') {
    throw new AnonPassError('already_logged_in', 'This pass was used a short while ago.');
  }
  return epochEndMs(lastEpochOf(request), key.epochSeconds) / 1000;
}

export function addTurnstile<Key extends PublishedKey>(
  app: FastifyInstance,
  turnstile: Turnstile<Key>,
): void {
  // Looked up by hash, so that the time taken says nothing about a token.
  const fingerprint = (token: string): string => digestOf(token).toString('hex');
  const gates = new Set(turnstile.settings.gates.map((gate) => fingerprint(gate.token)));
  app.post(
    PATHS.turnstile,
    {
      ...call('turnstile'),
      async onRequest(request) {
        if (!gates.has(fingerprint(bearerOf(request))))
          throw new AnonPassError('unauthorized', 'This gate is not known.');
      },
    },
    async (request) => ({
      admitted: true,
      until: await admit(turnstile, messageOf(request)),
      now: turnstile.clock(),
    }),
  );
}
