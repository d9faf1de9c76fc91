/** Copies an answer to a reader no faster than the reader, the session's allowance and the site's pace permit. */
import { finished, type Readable, type Writable } from 'node:stream';
import { delay } from './delay.ts';
import type { Meter } from './meter.ts';
import { SMALL_READ_BYTES } from './small-reads.ts';

function drained(sink: Writable): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      sink.off('drain', done).off('close', done);
      resolve();
    };
    sink.on('drain', done).on('close', done);
  });
}

/** Undefined if there was nothing to wait for. */
type Sending = Promise<void> | undefined;

/** Calls `begin` before each write, so that the head of an answer can wait until there is a body to follow it. */
export class Relay {
  readonly #sink: Writable;
  readonly #meter: Meter;
  readonly #begin: (() => void) | undefined;

  constructor(sink: Writable, meter: Meter, begin?: () => void) {
    this.#sink = sink;
    this.#meter = meter;
    this.#begin = begin;
  }

  send(chunk: Buffer): Sending {
    const { pieceBytes } = this.#meter;
    if (chunk.length > pieceBytes) return this.#sendInPieces(chunk, pieceBytes);
    const waitMs = this.#meter.book(chunk.length);
    return waitMs > 0 ? delay(waitMs).then(() => this.#write(chunk)) : this.#write(chunk);
  }

  /**
   * Leaves the sink open, and rejects if `source` fails. The caller destroys `source` if the sink closes.
   * `length` is that of the whole source, if it is known.
   */
  copy(source: Readable, length = Infinity): Promise<void> {
    let left = length;
    return new Promise((resolve, reject) => {
      let sending: Sending;
      const fail = (error: unknown): void => void source.destroy(error as Error);
      finished(source, { writable: false }, (error) => {
        // The caller may end the sink on a failure, so the last write must come first.
        Promise.resolve(sending).then(() => (error ? reject(error) : resolve()), reject);
      });
      source.on('data', (chunk: Buffer) => {
        if (this.#sink.destroyed) return void source.destroy();
        try {
          sending = this.send(chunk);
        } catch (error) {
          return fail(error);
        }
        left -= chunk.length;
        const isMoreLikely = left > 0 && chunk.length >= SMALL_READ_BYTES / 2;
        const ready = isMoreLikely ? this.#readyFor(Math.min(left, SMALL_READ_BYTES), sending) : sending;
        if (ready === undefined) return;
        source.pause();
        ready.then(() => source.resume(), fail);
      });
    });
  }

  /**
   * A paced stream waits before its next read, and not after it. It then holds no bytes while it waits,
   * and leaves none for the slow kind of garbage collection.
   */
  #readyFor(bytes: number, sending: Sending): Promise<unknown> | undefined {
    const room = (): Promise<unknown> | undefined => {
      const waitMs = this.#meter.untilRoomFor(Math.min(bytes, this.#meter.pieceBytes));
      return waitMs > 0 ? delay(waitMs) : undefined;
    };
    return sending === undefined ? room() : sending.then(room);
  }

  async #sendInPieces(chunk: Buffer, pieceBytes: number): Promise<void> {
    for (let start = 0; start < chunk.length && !this.#sink.destroyed; start += pieceBytes) {
      await this.send(chunk.subarray(start, start + pieceBytes));
    }
  }

  #write(piece: Buffer): Sending {
    if (this.#sink.destroyed) return undefined;
    this.#begin?.();
    this.#meter.count(piece.length);
    return this.#sink.write(piece) ? undefined : drained(this.#sink);
  }
}
