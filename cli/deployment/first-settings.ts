/** Turns the options of `anonpass init` into the settings that it writes. */
import { EXIT, Failure } from '../failure.ts';
import { DEFAULT_PORTS } from './config.ts';

export interface InitOptions {
  readonly only?: 'server' | 'gateway';
  readonly name?: string;
  readonly server?: string;
  readonly gateway?: string;
  readonly site?: string;
  readonly redis?: string;
}

function parseAddress(flag: string, text: string): URL {
  const url = /^https?:\/\//i.test(text.trim()) ? URL.parse(text) : null;
  if (url === null)
    throw new Failure(`${flag} takes an address that starts with https:// or http://.`, EXIT.usage);
  return url;
}

function parseOrigin(flag: string, text: string): URL {
  const url = parseAddress(flag, text);
  if (url.href !== `${url.origin}/`) throw new Failure(`${flag} takes an address with no path.`, EXIT.usage);
  return url;
}

/** A plain address with a port is reached directly. In front of any other, there is a proxy or a change to make. */
function listenerFor({ protocol, port }: URL): { port?: number } {
  return protocol === 'http:' && port !== '' ? { port: Number(port) } : {};
}

export function firstSettings(options: InitOptions): Record<string, unknown> {
  const { only, name, redis } = options;
  if (only === 'gateway' && options.server === undefined) {
    throw new Failure("A gateway alone needs the server's address: add --server.", EXIT.usage);
  }
  if (only === 'server' && (options.gateway ?? options.site) !== undefined) {
    throw new Failure('--gateway and --site do not go with --only server.', EXIT.usage);
  }
  const server = parseOrigin(
    '--server',
    options.server ?? `http://auth.anonpass.localhost:${DEFAULT_PORTS.server}`,
  );
  const gateway = parseOrigin(
    '--gateway',
    options.gateway ?? `http://gateway.anonpass.localhost:${DEFAULT_PORTS.gateway}`,
  );
  const site = options.site === undefined ? undefined : parseAddress('--site', options.site);
  const sites = site && [{ name: name ?? site.hostname, label: 'www', url: site.href }];
  return {
    server: only === 'gateway' ? undefined : { origin: server.origin, name },
    gateway: only === 'server' ? undefined : { origin: gateway.origin, server: server.origin, sites },
    listen: {
      server: only === 'gateway' ? undefined : listenerFor(server),
      gateway: only === 'server' ? undefined : listenerFor(gateway),
      admin: {},
    },
    store: { redis },
  };
}
