/** Requests that a gateway may link to one another: one session at a time, on connections of its own. */
import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { request, type Dispatcher } from 'undici';
import { answersFor } from '../../extension/agent/address.ts';
import { Problem, type Session } from '../../extension/agent/index.ts';
import { AUTH_SCHEME } from '../../protocol/http.ts';
import { Failure } from '../failure.ts';
import type { Client } from './client.ts';
import { openPool } from './connections.ts';
import type { Route } from './routes.ts';

const MAX_REDIRECTS = 10;

export interface Wish {
  readonly method?: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Readable | undefined;
  readonly signal: AbortSignal;
}

export type Answer = Dispatcher.ResponseData;

export class Identity {
  readonly server: string;
  readonly #client: Client;
  readonly #slot = randomUUID();
  #current: { readonly id: string; readonly pool: Dispatcher } | undefined;

  constructor(client: Client, server: string) {
    this.#client = client;
    this.server = server;
  }

  /** Logs in if need be, and follows redirects as far as they stay on the gateway. */
  async request({ gateway, url: first }: Route, wish: Wish): Promise<Answer> {
    const { id, secret } = await this.#session(gateway.origin, wish.signal);
    const dispatcher = this.#poolFor(id);
    const headers = { accept: '*/*', ...wish.headers, authorization: `${AUTH_SCHEME} ${secret}` };
    let { method = 'GET', body } = wish;
    let url = first;
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      // A player that is paused reads nothing for as long as it likes.
      const answer = await request(url, {
        dispatcher,
        method,
        headers,
        body,
        signal: wish.signal,
        bodyTimeout: 0,
      });
      const { location } = answer.headers;
      if (![301, 302, 303, 307, 308].includes(answer.statusCode) || typeof location !== 'string')
        return answer;
      await answer.body.dump();
      url = new URL(location, url);
      if (!answersFor(gateway, url))
        throw new Failure(`The site redirects out of the gateway, to ${url.origin}.`);
      if (body && answer.statusCode > 303)
        throw new Failure('The site wants the request sent again elsewhere.');
      if (answer.statusCode <= 303 && method !== 'HEAD') [method, body] = ['GET', undefined];
    }
    throw new Failure(`The site redirects more than ${MAX_REDIRECTS} times.`);
  }

  /** Why the session stopped being renewed, if it did. */
  async trouble(): Promise<string | undefined> {
    const subscription = await this.#client.agent.subscription(this.server);
    return subscription?.sessions.find(({ slot }) => slot === this.#slot)?.problem?.message;
  }

  /** Sends no more re-ups, unless another request comes in time. */
  rest(): Promise<void> {
    return this.#client.agent.release(this.server, this.#slot);
  }

  async end(): Promise<void> {
    await this.#current?.pool.destroy();
    this.#current = undefined;
    await this.#client.agent.disconnect(this.server, this.#slot);
  }

  async #session(gateway: string, signal: AbortSignal): Promise<Session> {
    const { agent, say } = this.#client;
    const connect = (wait: boolean): Promise<Session> =>
      unlessAborted(signal, () => agent.connect(this.server, { slot: this.#slot, gateway, wait }));
    try {
      return await connect(false);
    } catch (error) {
      if (!(error instanceof Problem) || error.code !== 'no_seat') throw error;
      const seconds = Math.max(1, Math.ceil((error.report.retryAt! - Date.now()) / 1000));
      say(`Waiting for a free seat: at least ${seconds} s.`);
      return connect(true);
    }
  }

  #poolFor(id: string): Dispatcher {
    if (this.#current?.id !== id) {
      void this.#current?.pool.destroy();
      this.#current = { id, pool: openPool(this.#client.socks, id) };
    }
    return this.#current.pool;
  }
}

/** Stops waiting for `work`, which other callers may share. */
function unlessAborted<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    work()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', abort));
  });
}
