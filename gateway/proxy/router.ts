/** Sends each request, by its Host, to a site or to the gateway's own pages. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { LRUCache } from 'lru-cache';
import { admit } from '../access/admit.ts';
import { isAnonymous } from '../access/anonymous-urls.ts';
import { Denial, unknownSite } from '../access/denials.ts';
import { proxiedSite, type Site } from '../access/site.ts';
import type { Services } from '../services.ts';
import type { SignInSite } from '../signin/index.ts';
import { allowsMethod, hostnameIn, SiteDirectory } from '../sites/index.ts';
import { ownDestination, proxiedDestination, type Destination } from './destination.ts';
import { entrance } from './entrance.ts';
import { answerFailure } from './failures.ts';
import { forward, isPreflight } from './forward.ts';
import { signInSiteFor } from './sign-in-site.ts';

function checkMethod(site: Site, method: string): void {
  // TRACE would show a reader the headers with which the gateway signs in.
  if (site.own ? method !== 'TRACE' : allowsMethod(site, method)) return;
  const allow = ['GET', 'HEAD', 'POST', 'OPTIONS', ...site.methods].join(', ');
  throw new Denial(405, 'This kind of request is not passed on', `The gateway allows ${allow} here.`, {
    allow,
  });
}

export class Router {
  readonly #services: Services;
  readonly #directory: SiteDirectory<Site>;
  readonly #entrance: ReturnType<typeof entrance>;
  readonly #signInSites = new Map<Site, SignInSite>();
  /** By Host header. A name that has led to a site always will. */
  readonly #destinations = new LRUCache<string, Destination>({ max: 2000 });

  constructor(services: Services) {
    const { settings, store } = services;
    this.#services = services;
    this.#directory = new SiteDirectory(settings.origin, settings.sites.map(proxiedSite), store);
    this.#entrance = entrance(services, this.#directory);
  }

  async destinationAt(host = ''): Promise<Destination | undefined> {
    const site = this.#services.ownSiteAt(host);
    if (site?.own?.upstream) return ownDestination(site, site.own.origin, site.own.upstream);
    const route = await this.#directory.lookup(host);
    return route && proxiedDestination(this.#directory, route);
  }

  /** Always answers, and never rejects. */
  async serve(request: IncomingMessage, response: ServerResponse, target: string): Promise<void> {
    const { method = 'GET', headers } = request;
    let admittedTo: Site | undefined;
    try {
      const destination = this.#destinations.get(headers.host ?? '') ?? (await this.#remember(headers.host));
      if (destination === undefined) {
        if (hostnameIn(headers.host) !== this.#directory.gateway.hostname) throw unknownSite();
        return await this.#entrance(target, response);
      }
      const { site, publicOrigin: origin } = destination;
      checkMethod(site, method);
      const isOpen = isPreflight(request) || isAnonymous(site, method, destination.origin, target);
      const admission = await admit(this.#services, { site, origin, target, headers, isOpen }, response);
      admittedTo = site;
      const signInSite = this.#signInSite(destination);
      await forward(this.#services, { request, response, target, destination, admission, signInSite });
    } catch (error) {
      answerFailure(this.#services, response, error, admittedTo);
    }
  }

  async #remember(host = ''): Promise<Destination | undefined> {
    const destination = await this.destinationAt(host);
    if (destination !== undefined && host.length < 300) this.#destinations.set(host, destination);
    return destination;
  }

  #signInSite(destination: Destination): SignInSite {
    const { site } = destination;
    let known = this.#signInSites.get(site);
    if (known === undefined) {
      known = signInSiteFor(this.#services, site, (origin) => {
        if (site.own) return origin === destination.origin ? destination : undefined;
        const route = this.#directory.routeTo(origin);
        return route && proxiedDestination(this.#directory, route);
      });
      this.#signInSites.set(site, known);
    }
    return known;
  }
}
