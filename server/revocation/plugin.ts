/** Starts a revocable service's threads, timers and routes. */
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FastifyInstance } from 'fastify';
import { AnonPassError } from '../../protocol/errors.ts';
import { LIST_PARTS, listPath, MAX_REFRESH_BYTES, REFRESH_PATH } from '../../protocol/revocation/http.ts';
import type { Base } from '../base.ts';
import { call, describeFault, messageOf } from '../http.ts';
import type { Keyring } from '../keys/keyring.ts';
import { WorkerPool } from '../workers/pool.ts';
import { Enforcement } from './enforcement.ts';
import { openHandleKey } from './handles.ts';
import { publishIfDue } from './publisher.ts';
import { Refreshes, type Refreshing } from './refreshes.ts';
import { isRevocable } from './revocations.ts';
import { Schedule } from './schedule.ts';
import { Shelf } from './shelf.ts';
import { Sister } from './sisters.ts';

const POLL_MS = 250;
const MAX_RETRY_MS = 30_000;
const MAX_SISTER_POLL_MS = 60_000;

/** Does `work` until `closing`, less often while it fails, and logs the first failure of each run. */
async function repeat(
  everyMs: number,
  closing: AbortSignal,
  work: () => Promise<unknown>,
  warn: (cause: unknown) => void,
): Promise<void> {
  for (let failures = 0; !closing.aborted;) {
    try {
      await work();
      failures = 0;
    } catch (cause) {
      if (failures++ === 0 && !closing.aborted) warn(cause);
    }
    const waitMs = Math.max(everyMs, Math.min(everyMs * failures, MAX_RETRY_MS));
    await sleep(waitMs, undefined, { signal: closing, ref: false }).catch(() => undefined);
  }
}

function addRoutes(app: FastifyInstance, parts: Refreshing): void {
  const { schedule, shelf, clock } = parts;
  const refreshes = new Refreshes(parts);
  app.post(REFRESH_PATH, call('refresh', MAX_REFRESH_BYTES), async (request) => ({
    signature: await refreshes.answer(messageOf(request)),
    now: clock(),
  }));
  for (const part of LIST_PARTS) {
    app.get<{ Params: { digest: string } }>(
      listPath(':digest', part),
      call('list'),
      async ({ params }, reply) => {
        const head = await schedule.find(({ digest }) => digest === params.digest);
        const data = head && (await shelf.part(head.digest, part));
        if (!data)
          throw new AnonPassError('not_found', 'That is not a part of a list that is in force or announced.');
        // In pieces, so that all the readers of a long list share one copy of it.
        const pieces = [Buffer.from('{"data":"'), data, Buffer.from(`","now":${clock()}}`)];
        return reply
          .type('application/json')
          .header('cache-control', 'public, max-age=31536000, immutable')
          .header(
            'content-length',
            pieces.reduce((length, piece) => length + piece.length, 0),
          )
          .send(Readable.from(pieces));
      },
    );
  }
}

/** Undefined if the service is not revocable. Everything stops when `app` closes. */
export async function startRevocation(
  app: FastifyInstance,
  service: Base & { keyring: Keyring },
): Promise<Enforcement | undefined> {
  if (!(await isRevocable(service))) return undefined;
  const { store, settings } = service;
  const { workers, sisters, intervalSeconds } = settings.revocation;
  const handleKey = await openHandleKey(service);
  const warn = (message: string, facts?: object) => (cause: unknown) => {
    const reason = cause instanceof AnonPassError ? cause.message : undefined;
    app.log.warn({ ...facts, reason, fault: describeFault(cause) }, message);
  };
  const pool = (size: number): WorkerPool =>
    new WorkerPool(
      { workers: size, queuePerWorker: settings.queuePerWorker },
      warn('A revocation thread failed.'),
    );
  const parts = {
    ...service,
    handleKey,
    schedule: new Schedule(service),
    shelf: new Shelf(store),
    builder: pool(1),
    verifiers: pool(workers),
  };

  const closing = new AbortController();
  const loops: Promise<void>[] = [];
  app.addHook('onClose', async () => {
    closing.abort();
    await Promise.all([parts.builder.close(), parts.verifiers.close(), ...loops]);
  });
  while (!(await parts.schedule.refresh()).record) await publishIfDue(parts);
  loops.push(
    repeat(
      POLL_MS,
      closing.signal,
      () => publishIfDue(parts),
      warn('The list could not be brought up to date.'),
    ),
  );
  for (const origin of sisters) {
    const sister = new Sister(origin, store, handleKey);
    const everyMs = Math.min(intervalSeconds * 1000, MAX_SISTER_POLL_MS);
    loops.push(
      repeat(
        everyMs,
        closing.signal,
        () => sister.takeIn(closing.signal),
        warn("A sister's list could not be taken in.", { sister: origin }),
      ),
    );
  }
  addRoutes(app, parts);
  return new Enforcement(parts);
}
