/** One port: its TLS, its limits on slow clients, and its drain. */
import { constants } from 'node:crypto';
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import type { SecureContextOptions } from 'node:tls';
import { Failure } from '../failure.ts';
import type { Listener } from './config.ts';

/** Longer than the minute for which proxies commonly keep an idle connection. */
const KEEP_ALIVE_MS = 72_000;

const REASONS: Record<string, string> = {
  EADDRINUSE: 'another program is using that port',
  EACCES: 'this user may not open that port',
  EADDRNOTAVAIL: 'this machine does not have that address',
};

/** A resumed TLS session would tie a reader's visits together, so none can be resumed. */
function secureOptions(tls: SecureContextOptions): SecureContextOptions {
  return { ...tls, minVersion: 'TLSv1.2', secureOptions: constants.SSL_OP_NO_TICKET };
}

export class Port {
  readonly server: http.Server;
  readonly #settings: Listener;
  readonly #sockets = new Set<Socket>();
  #draining = false;

  /** `bodyMs` is the time allowed for a request's body, and for an answer to make no progress. */
  constructor(settings: Listener, bodyMs: number) {
    const headersTimeout = settings.headersSeconds * 1000;
    const options = {
      headersTimeout,
      requestTimeout: headersTimeout + bodyMs,
      keepAliveTimeout: KEEP_ALIVE_MS,
      connectionsCheckingInterval: 1000,
    };
    this.#settings = settings;
    this.server = settings.tls
      ? https.createServer({ ...options, ...secureOptions(settings.tls), handshakeTimeout: headersTimeout })
      : http.createServer(options);
    this.server.maxConnections = settings.maxConnections;
    this.server.timeout = options.requestTimeout;
    this.server.on('connection', (socket: Socket) => {
      this.#sockets.add(socket);
      socket.once('close', () => this.#sockets.delete(socket));
    });
  }

  /** Gives the address that it listens on, as a URL. */
  async listen(handle: http.RequestListener): Promise<string> {
    const { host, port, tls } = this.#settings;
    this.server.on('request', (request, response) => {
      if (this.#draining) response.shouldKeepAlive = false;
      handle(request, response);
    });
    try {
      await once(this.server.listen({ host, port, backlog: 4096 }), 'listening');
    } catch (error) {
      const { code = '', message } = error as NodeJS.ErrnoException;
      throw new Failure(`Cannot listen on ${host} port ${port}: ${REASONS[code] ?? message}.`);
    }
    const bound = (this.server.address() as AddressInfo).port;
    return `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${bound}`;
  }

  /** New connections get the new certificate. */
  renew({ tls }: Pick<Listener, 'tls'>): void {
    if (tls && this.server instanceof https.Server) this.server.setSecureContext(secureOptions(tls));
  }

  /** Takes no new connection, lets answers finish for up to `graceMs`, and then cuts what is left. */
  async drain(graceMs: number): Promise<void> {
    if (!this.server.listening) return;
    this.#draining = true;
    const idle = setInterval(() => this.server.closeIdleConnections(), 100);
    const cut = setTimeout(() => this.#sockets.forEach((socket) => socket.destroy()), graceMs);
    await once(this.server.close(), 'close');
    clearInterval(idle);
    clearTimeout(cut);
  }
}
