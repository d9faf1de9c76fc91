/** The check that nginx, Caddy or Traefik makes before it passes a request to a publisher's own site. */
import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { replyWithDenial } from '../page.ts';
import type { Router } from '../proxy/router.ts';
import type { Services } from '../services.ts';
import { withoutSecret } from '../sessions/secret.ts';
import { ACCESS_HEADER, admit } from './admit.ts';
import { badAddress, unknownSite } from './denials.ts';

async function check(
  services: Services,
  router: Router,
  headers: IncomingHttpHeaders,
): Promise<IncomingHttpHeaders> {
  const { 'x-forwarded-host': host, 'x-forwarded-uri': target } = headers;
  if (typeof host !== 'string' || typeof target !== 'string') {
    throw badAddress('Forward-auth needs the headers X-Forwarded-Host and X-Forwarded-Uri.');
  }
  const site = services.ownSiteAt(host);
  // The answer repeats the request's cookies, so no page that the gateway serves may be able to ask for it.
  if (site === undefined || site.own?.upstream || (await router.destinationAt(headers.host)))
    throw unknownSite(403);
  const { access } = await admit(services, { site, origin: site.url, target, headers });
  const { cookie = '', authorization = '' } = withoutSecret(headers);
  return { [ACCESS_HEADER]: access, cookie, authorization };
}

/** Answers 204 with the headers that the reverse proxy should put in the request, or with the page to show. */
export function addForwardAuth(app: FastifyInstance, services: Services, router: Router): void {
  app.get('/anonpass/v1/auth', async (request, reply) => {
    try {
      const headers = await check(services, router, request.headers);
      return reply
        .code(204)
        .headers({ ...headers, 'cache-control': 'no-store' })
        .send();
    } catch (error) {
      return replyWithDenial(reply, error);
    }
  });
}
