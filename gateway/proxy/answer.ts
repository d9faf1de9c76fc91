/** A site's answer, as undici hands it over. */
import type { IncomingHttpHeaders } from 'node:http';
import { Readable, type Duplex } from 'node:stream';
import { errors, type Dispatcher } from 'undici';

export interface Answer {
  readonly statusCode: number;
  readonly headers: IncomingHttpHeaders;
  /** After a 101 this is the connection itself. The caller reads it to the end or destroys it. */
  readonly body: Readable;
}

const ignore = (): void => {};

/** Unlike undici's `upgrade`, this also gives the answer of a site that declines to switch protocols. */
export class AnswerHandler implements Dispatcher.DispatchHandler {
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
    // They are views of the first chunk, and would keep all of it for as long as the answer lasts.
    controller.rawHeaders = null;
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
    // undici gives an empty chunk on resuming. To pause for it would leave the body's reader waiting for good.
    if (chunk.length === 0) return;
    this.#bytesLeft -= chunk.length;
    // An empty stream asks for more even when it is paused.
    const wantsMore = this.#body!.push(chunk) && (this.#readAheadBytes > 0 || this.#body!.readableFlowing);
    // Paused at the last byte, undici would take the site's closing of the connection for a broken answer.
    if (!wantsMore && this.#bytesLeft !== 0) controller.pause();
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
