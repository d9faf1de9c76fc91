/** Where a request goes. The two kinds of site differ only here. */
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { Site } from '../access/site.ts';
import { accepts, rewriteResponse } from '../rewrite/index.ts';
import type { Route, SiteDirectory } from '../sites/index.ts';
import type { Answer } from './answer.ts';
import type { AddressMap } from './request-headers.ts';

export interface Destination {
  readonly site: Site;
  /** The origin at which readers find it. */
  readonly publicOrigin: string;
  /** The origin that the site believes it has, and the one to connect to. */
  readonly origin: string;
  readonly dial: string;
  readonly isNamedHost: boolean;
  /** Headers that every request to it needs. */
  readonly headers: IncomingHttpHeaders;
  readonly toUpstream: AddressMap;
  readonly acceptEncoding: (given: IncomingHttpHeaders) => string;
  readonly adapt: (
    request: IncomingMessage,
    target: string,
    answer: Answer,
  ) => Promise<Omit<Answer, 'statusCode'>>;
}

export function proxiedDestination(directory: SiteDirectory<Site>, route: Route<Site>): Destination {
  return {
    site: route.site,
    publicOrigin: route.proxied,
    origin: route.upstream,
    dial: route.upstream,
    isNamedHost: !route.byDomainRule,
    headers: {},
    // What a reader has just read on another site is outside too, even if the gateway serves both.
    toUpstream: async (address) => {
      const upstream = await directory.toUpstream(address);
      return upstream && directory.routeTo(new URL(upstream).origin)?.site === route.site
        ? upstream
        : undefined;
    },
    acceptEncoding: () => 'gzip, deflate, br',
    adapt: ({ method = 'GET', headers }, target, answer) =>
      rewriteResponse({
        directory,
        route,
        request: { method, target, headers },
        response: { status: answer.statusCode, headers: answer.headers, body: answer.body },
      }),
  };
}

export function ownDestination(site: Site, origin: string, upstream: string): Destination {
  const { protocol, host } = new URL(origin);
  return {
    site,
    publicOrigin: origin,
    origin,
    dial: upstream,
    isNamedHost: true,
    headers: { host, 'x-forwarded-host': host, 'x-forwarded-proto': protocol.slice(0, -1) },
    toUpstream: async (address) => (URL.parse(address)?.origin === origin ? address : undefined),
    // The body passes untouched, so the site is offered the one coding that every browser reads.
    acceptEncoding: (given) => (accepts(String(given['accept-encoding']), 'gzip') ? 'gzip' : 'identity'),
    adapt: async (_request, _target, answer) => answer,
  };
}
