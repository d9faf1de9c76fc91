/** The gateway's calls to sites. Connections are shared by all readers, so they tell a site nothing. */
import type { IncomingHttpHeaders } from 'node:http';
import { Readable, type Duplex } from 'node:stream';
import { Agent, errors, type Dispatcher } from 'undici';
import type { Resolver } from '../options.ts';
import { asLookup, publicOnly } from './addresses.ts';

export interface Call {
  readonly origin: string;
  /** Path and query, sent as they are. */
  readonly path: string;
  readonly method: string;
  readonly headers: IncomingHttpHeaders;
  readonly body?: Buffer | string | Readable | undefined;
  readonly upgrade?: string | undefined;
  /** The operator named this very host, so it may be on a private network. */
  readonly isNamedHost: boolean;
  /** The body may wait for minutes, so no more of it is taken from the connection than has been asked for. */
  readonly isReadSlowly?: boolean;
  /** Calls `abort` if the answer is no longer wanted. */
  readonly onAbandon: (abort: () => void) => void;
}

export interface Answer {
  readonly statusCode: number;
  readonly headers: IncomingHttpHeaders;
  /** After a 101 this is the connection itself. The caller reads it to the end or destroys it. */
  readonly body: Readable;
}

export interface Timeouts {
  readonly connectSeconds: number;
  readonly answerSeconds: number;
  readonly idleSeconds: number;
}

const READ_AHEAD_BYTES = 64 * 1024;

const ignore = (): void => {};

/** Unlike undici's `upgrade`, this also gives the answer of a site that declines to switch protocols. */
class AnswerHandler implements Dispatcher.DispatchHandler {
  readonly #resolve: (answer: Answer) => void;
  readonly #reject: (error: Error) => void;
  readonly #readAheadBytes: number;
  #controller: Dispatcher.DispatchController | undefined;
  #body: Readable | undefined;
  #bytesLeft = NaN;
  #isOver = false;

  constructor(resolve: (answer: Answer) => void, reject: (error: Error) => void, readAheadBytes: number) {
    this.#readAheadBytes = readAheadBytes;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  abort(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const reason = new errors.RequestAbortedError();
    // While it is still connecting, undici has nothing to abort.
    if (this.#controller === undefined) this.#reject(reason);
    else this.#controller.abort(reason);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#isOver) controller.abort(new errors.RequestAbortedError());
  }

  onRequestUpgrade(_: unknown, statusCode: number, headers: IncomingHttpHeaders, socket: Duplex): void {
    this.#isOver = true;
    this.#resolve({ statusCode, headers, body: socket.on('error', ignore) });
  }

  onResponseStart(
    controller: Dispatcher.DispatchController,
    statusCode: number,
    headers: IncomingHttpHeaders,
  ): void {
    if (statusCode < 200) return;
    this.#bytesLeft = Number(headers['content-length']);
    // An error before the caller listens is not lost: it stays in `errored`.
    this.#body = new Readable({
      highWaterMark: this.#readAheadBytes,
      read: () => controller.resume(),
      destroy: (error, done) => {
        this.abort();
        done(error);
      },
    }).on('error', ignore);
    this.#resolve({ statusCode, headers, body: this.#body });
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#bytesLeft -= chunk.length;
    // Paused at the last byte, undici would take the site's closing of the connection for a broken answer.
    if (!this.#body!.push(chunk) && this.#bytesLeft !== 0) controller.pause();
  }

  onResponseEnd(): void {
    this.#isOver = true;
    this.#body!.push(null);
  }

  onResponseError(_: unknown, error: Error): void {
    this.#isOver = true;
    if (this.#body === undefined) this.#reject(error);
    else this.#body.destroy(error);
  }
}

export class UpstreamClient {
  readonly #named: Agent;
  readonly #publicOnly: Agent;

  constructor(resolve: Resolver, timeouts: Timeouts) {
    const agent = (resolver: Resolver): Agent =>
      new Agent({
        connect: { lookup: asLookup(resolver), timeout: Math.ceil(timeouts.connectSeconds * 1000) },
        headersTimeout: Math.ceil(timeouts.answerSeconds * 1000),
        bodyTimeout: Math.ceil(timeouts.idleSeconds * 1000),
        // News sites send policies and cookies well past Node's 16 KB.
        maxHeaderSize: 128 * 1024,
      });
    this.#named = agent(resolve);
    this.#publicOnly = agent(publicOnly(resolve));
  }

  send(call: Call): Promise<Answer> {
    const { origin, path, method, headers, body = null, upgrade = null } = call;
    return new Promise((resolve, reject) => {
      const handler = new AnswerHandler(resolve, reject, call.isReadSlowly ? 0 : READ_AHEAD_BYTES);
      call.onAbandon(() => handler.abort());
      const agent = call.isNamedHost ? this.#named : this.#publicOnly;
      agent.dispatch({ origin, path, method, headers, body, upgrade }, handler);
    });
  }

  async close(): Promise<void> {
    await Promise.all([this.#named.destroy(), this.#publicOnly.destroy()]);
  }
}
