/** The public face of the gateway. */
import type { FastifyPluginAsync } from 'fastify';
import { addForwardAuth } from './access/forward-auth.ts';
import { addControlCalls, UNLOGGED } from './control.ts';
import type { GatewayOptions } from './options.ts';
import { Router } from './proxy/router.ts';
import { addSiteRoutes } from './proxy/routes.ts';
import { startServices } from './services.ts';

export type { Access } from './access/admit.ts';
export { requireSession } from './access/require-session.ts';
export { describeGateway } from './describe.ts';
export type { GatewayOptions } from './options.ts';
export { GatewaySettings } from './settings.ts';

/**
 * Takes tickets and serves the configured sites. It answers every path under every host name,
 * so give it an HTTP/1.1 Fastify instance of its own. It starts even while the server is out of reach.
 */
export const gateway: FastifyPluginAsync<GatewayOptions> = async (app, options) => {
  const services = startServices(app, options);
  const router = new Router(services);
  await app.register(async (scope) => addControlCalls(scope, services), UNLOGGED);
  await app.register(async (scope) => addForwardAuth(scope, services, router), UNLOGGED);
  await app.register(async (scope) => addSiteRoutes(scope, router), UNLOGGED);
};
