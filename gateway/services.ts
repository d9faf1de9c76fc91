/** What every way into a gateway shares: the proxy, forward-auth and the plugin for a Fastify site. */
import type { FastifyBaseLogger, FastifyInstance } from 'fastify';
import { ownSite, type Site } from './access/site.ts';
import { createMetrics, type Metrics } from './metrics.ts';
import type { GatewayOptions, GatewayStore } from './options.ts';
import { systemResolver } from './proxy/addresses.ts';
import { UpstreamClient } from './proxy/client.ts';
import { noteAnswer } from './sessions/connections.ts';
import { fetchDescriptor } from './sessions/fetch-descriptor.ts';
import { Issuer } from './sessions/issuer.ts';
import { LiveSessions } from './sessions/live.ts';
import { Recorder } from './sessions/reports.ts';
import { SessionTable } from './sessions/table.ts';
import type { GatewaySettings } from './settings.ts';
import { UpstreamSignIn } from './signin/index.ts';
import { hostnameIn } from './sites/index.ts';

export interface Services {
  readonly settings: GatewaySettings;
  readonly store: GatewayStore;
  readonly now: () => number;
  readonly log: FastifyBaseLogger;
  readonly metrics: Metrics;
  readonly issuer: Issuer;
  readonly table: SessionTable;
  readonly sessions: LiveSessions;
  readonly recorder: Recorder;
  readonly client: UpstreamClient;
  readonly signIn: UpstreamSignIn;
  readonly ownSiteAt: (host: string | undefined) => Site | undefined;
}

/** Messages can quote an address or a URL, so a log gets only this. */
export function causeOf(error: unknown): string {
  if (!(error instanceof Error)) return 'unknown';
  return 'code' in error && typeof error.code === 'string' ? error.code : error.name;
}

/** The services last as long as `app`. */
export function startServices(app: FastifyInstance, options: GatewayOptions): Services {
  const { settings, store, now = Date.now, resolve = systemResolver } = options;
  const { log } = app;
  const table = new SessionTable(store, now);
  const sessions = new LiveSessions(table, { store, now });
  const client = new UpstreamClient(resolve, settings.upstream);
  const ownSites = new Map(
    settings.ownSites.map((site) => [hostnameIn(new URL(site.origin).host), ownSite(site)]),
  );

  app.server.prependListener('request', (request, response) => noteAnswer(request.socket, response));
  app.addHook('onClose', async () => {
    sessions.closeAll();
    await client.close();
  });

  return {
    settings,
    store,
    now,
    log,
    table,
    sessions,
    client,
    metrics: createMetrics(options.registry, () => sessions.size),
    issuer: new Issuer({
      origin: settings.server,
      load: options.descriptor ?? (() => fetchDescriptor(client, settings.server)),
      now,
      onError: (error) => log.warn({ cause: causeOf(error) }, "Cannot get the server's descriptor."),
    }),
    recorder: new Recorder({ store, now, keep: settings.records }),
    signIn: new UpstreamSignIn({ store, warn: (message) => log.warn(message) }, now),
    ownSiteAt: (host) => ownSites.get(hostnameIn(host)),
  };
}
