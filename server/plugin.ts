/** The server: the descriptor, the time, register, login and re-up, and what its settings add to them. */
import type { FastifyInstance } from 'fastify';
import { AnonPassError } from '../protocol/errors.ts';
import { PATHS } from '../protocol/http.ts';
import { readLogin } from '../wasm-crypto/index.ts';
import { addBilling } from './billing/index.ts';
import { addCredits } from './credits/routes.ts';
import { describe } from './descriptor.ts';
import { answerByProtocol, call, messageOf } from './http.ts';
import type { PeriodKey } from './keys/keyring.ts';
import type { ServerOptions } from './options.ts';
import { addGatePage, addTransitPass } from './pass/plugin.ts';
import { enforcementOf } from './revocation/enforcement.ts';
import { startRevocation } from './revocation/plugin.ts';
import { startService, type Service } from './service.ts';
import { Sessions } from './sessions/sessions.ts';
import { subscriptionOf } from './subscriptions/guessing.ts';
import { register } from './subscriptions/register.ts';
import { addTurnstile } from './turnstile/turnstile.ts';
import { PROOFS } from './workers/pool.ts';

function addProtocol(app: FastifyInstance, service: Service, { gateways }: ServerOptions): void {
  const { clock } = service;

  const sessions = new Sessions(service);

  app.get(PATHS.descriptor, call('descriptor'), () => describe(service, gateways));
  app.get(PATHS.time, call('time'), async () => ({ now: clock() }));
  app.post(PATHS.login, call('login'), async (request) => ({
    ticket: await sessions.login(messageOf(request)),
    listVersion: service.revocation?.newest,
    now: clock(),
  }));
  app.post(PATHS.reup, call('reup'), async (request) => ({
    ticket: await sessions.reup(messageOf(request)),
    listVersion: service.revocation?.newest,
    now: clock(),
  }));
  app.post(PATHS.register, call('register'), async (request, reply) => {
    const message = messageOf(request);
    const subscription = await subscriptionOf(service, request, reply);
    return { signature: await register(service, subscription, message), now: clock() };
  });
  app.route({
    method: ['GET', 'POST', 'PUT', 'DELETE'],
    url: '/anonpass/v1/*',
    handler: () => Promise.reject(new AnonPassError('not_found', 'The server has no such call.')),
  });
}

/**
 * It answers whatever the Host header, and stops its threads when the app closes. Turn Fastify's request
 * logging off, and set `trustProxy` behind a proxy: wrong codes are counted by `request.ip`.
 */
export async function anonpassServer(app: FastifyInstance, options: ServerOptions): Promise<void> {
  const core = await startService(app, options);
  const { settings, store, clock, keyring, workers } = core;
  answerByProtocol(app, clock, core.metrics);
  const service = { ...core, revocation: await startRevocation(app, core) };
  addProtocol(app, service, options);
  await addBilling(app, service, service.revocation?.billingEvents() ?? {});
  if (settings.credits) addCredits(app, service, settings.credits);

  if (settings.turnstile) {
    addTransitPass(app);
    addGatePage(app);
    addTurnstile<PeriodKey>(app, {
      settings: settings.turnstile,
      store,
      clock,
      findKey: (keyId) => keyring.find(keyId),
      async verify(key, message) {
        const request = readLogin(message);
        // Only the first epoch admits anyone. The others are the lock-out.
        await enforcementOf(service, key)?.admit(key, request, request.epoch);
        await workers.run('login', PROOFS, 'verifyLogin', { keyId: key.keyId, key: key.secretKey, message });
      },
    });
  }
}
