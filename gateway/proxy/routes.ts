/** Takes every request that no other route wants, before Fastify has read or judged any of it. */
import { METHODS, type IncomingMessage } from 'node:http';
import type { FastifyInstance } from 'fastify';
import type { Router } from './router.ts';
import { acceptUpgrades } from './upgrades.ts';

/** Fastify refuses a path with an escape that is not UTF-8, but a site in a legacy charset has such paths. */
function routeUndecodable(request: IncomingMessage): void {
  try {
    if (request.url?.includes('%')) decodeURI(request.url);
  } catch {
    Object.assign(request, { originalUrl: request.url, url: request.url!.replaceAll('%', '%25') });
  }
}

export function addSiteRoutes(app: FastifyInstance, router: Router): void {
  for (const method of METHODS) if (!app.supportedMethods.includes(method)) app.addHttpMethod(method);
  app.server.prependListener('request', routeUndecodable);
  acceptUpgrades(app, (request, response) => {
    routeUndecodable(request);
    app.routing(request, response);
  });
  app.all(
    '/*',
    {
      onRequest: (request, reply, done) => {
        void reply.hijack();
        void router.serve(request.raw, reply.raw, request.originalUrl);
        done();
      },
    },
    () => {},
  );
}
