/** The gateway's check inside a site that is itself a Fastify application. */
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import fastifyPlugin from 'fastify-plugin';
import { addControlCalls, UNLOGGED } from '../control.ts';
import type { GatewayOptions } from '../options.ts';
import { replyWithDenial } from '../page.ts';
import { startServices, type Services } from '../services.ts';
import { withoutSecret } from '../sessions/secret.ts';
import { admit, type Access } from './admit.ts';
import { privateCacheControl, SHARED_CACHE_HEADER } from './caching.ts';
import { unknownSite } from './denials.ts';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by `requireSession`. With `own-login`, the route must check the site's own cookie. */
    anonpass?: Access;
  }
}

async function check(services: Services, request: FastifyRequest, reply: FastifyReply): Promise<void> {
  const { headers } = request.raw;
  const site = services.ownSiteAt(request.host);
  if (site === undefined) throw unknownSite();
  const question = { site, origin: site.url, target: request.url, headers };
  request.anonpass = (await admit(services, question, reply.raw)).access;
  request.raw.headers = withoutSecret(headers);
}

function keepFromSharedCaches(reply: FastifyReply): void {
  for (const name of Object.keys(reply.getHeaders()))
    if (SHARED_CACHE_HEADER.test(name)) reply.removeHeader(name);
  reply.header('cache-control', privateCacheControl(reply.getHeader('cache-control')));
}

async function guard(app: FastifyInstance, options: GatewayOptions): Promise<void> {
  const services = startServices(app, options);
  const calls = new Set<string | undefined>();
  await app.register(async (scope) => {
    scope.addHook('onRoute', ({ url }) => void calls.add(url));
    addControlCalls(scope, services);
  }, UNLOGGED);

  app.decorateRequest('anonpass');
  app.addHook('onRequest', (request, reply, done) => {
    if (calls.has(request.routeOptions.url)) return done();
    check(services, request, reply).then(
      () => done(),
      (error: unknown) => void replyWithDenial(reply, error),
    );
  });
  app.addHook('onSend', (request, reply, _payload, done) => {
    if (request.anonpass !== undefined && request.anonpass !== 'public') keepFromSharedCaches(reply);
    done();
  });
}

/**
 * Adds the gateway's calls to an application, and guards every route in the scope that registers it.
 * The application's hosts must be among `settings.ownSites`; any other gets 404.
 */
export const requireSession = fastifyPlugin(guard, { name: 'anonpass-require-session', fastify: '5.x' });
