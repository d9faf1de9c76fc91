/** The gateway's calls in the protocol, and its health. They answer under every host name. */
import type { FastifyInstance } from 'fastify';
import * as z from 'zod/mini';
import { AnonPassError } from '../protocol/errors.ts';
import { AUTH_SCHEME, MAX_BODY_BYTES, PATHS, SessionRequest } from '../protocol/http.ts';
import { refusalFor } from '../protocol/refusal.ts';
import { admitPurchase, disconnectPurchase, purchaseId } from './credits/purchases.ts';
import { causeOf, type Services } from './services.ts';
import { bindingInHeader } from './sessions/secret.ts';

/** Fastify's own lines about a request hold its address and URL. */
export const UNLOGGED = { logLevel: 'silent' } as const;

async function takeTicket({ issuer, table, sessions, signIn }: Services, body: unknown): Promise<number> {
  const request = z.safeParse(SessionRequest, body);
  if (!request.success) throw new AnonPassError('malformed', 'Expected {"ticket": "…"}.');
  const { claims, maxEpochs } = await issuer.verify(request.data.ticket);
  const [id, admitted] =
    'art' in claims
      ? [purchaseId(claims.sub), await admitPurchase(table, claims)]
      : [claims.sub, await table.admit(claims, maxEpochs)];
  sessions.renew(id, admitted);
  await signIn.sessions.extend({ binding: id, expiresMs: admitted.expiresMs });
  return admitted.expiresMs;
}

async function endSession({ table, sessions, signIn }: Services, binding: string): Promise<void> {
  await table.end(binding).finally(() => sessions.close(binding));
  await signIn.sessions.forget(binding);

  const purchase = await disconnectPurchase(table, binding);
  if (purchase === undefined) return;
  sessions.renew(purchaseId(binding), purchase);
  await signIn.sessions.forget(purchaseId(binding));
}

/** Call in a scope of its own, since it sets the error handler. */
export function addControlCalls(app: FastifyInstance, services: Services): void {
  const { issuer, metrics, now, store, log } = services;

  app.addHook('onRequest', async (_request, reply) => void reply.header('cache-control', 'no-store'));
  app.setErrorHandler((error, request, reply) => {
    const { status, headers, body, unexpected } = refusalFor(error, now());
    if (unexpected) log.error({ cause: causeOf(error) }, 'A call to the gateway failed.');
    if (request.method === 'POST') metrics.tickets.inc({ outcome: body.error });
    return reply.code(status).headers(headers).send(body);
  });

  app.get(PATHS.descriptor, async (_request, reply) => {
    // It is public, and an agent that runs in a web page compares it with the server's.
    reply.header('access-control-allow-origin', '*');
    return { ...(await issuer.descriptor()), now: now() };
  });

  app.post(PATHS.session, { bodyLimit: MAX_BODY_BYTES }, async (request) => {
    const expiresMs = await takeTicket(services, request.body);
    metrics.tickets.inc({ outcome: 'admitted' });
    return { expires: expiresMs / 1000 };
  });

  void app.register(async (scope) => {
    // Some clients name a JSON body on every call, and send none.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', (_request, _body, done) => done(null));
    scope.delete(PATHS.session, async (request, reply) => {
      // Not the cookie: a page must not be able to end the session that it is read in.
      const binding = bindingInHeader(request.headers);
      if (binding === undefined) {
        throw new AnonPassError('malformed', `Expected the header "Authorization: ${AUTH_SCHEME} <secret>".`);
      }
      await endSession(services, binding);
      return reply.code(204).header('connection', 'close').send();
    });
  });

  app.get('/anonpass/v1/health', async () => ({ status: 'ok' }));
  app.get('/anonpass/v1/ready', async () => {
    await Promise.all([store.time(), issuer.descriptor()]);
    return { status: 'ok' };
  });
}
