/**
 * Node reads 64 KB from a connection at a time, and asks for more before that is used. A paced answer would keep
 * it all for many seconds, so its connection reads a little, and only when asked. The rest waits in TCP's window.
 */
import type { OnReadOpts, Socket } from 'node:net';
import { Readable } from 'node:stream';
import { buildConnector } from 'undici';

/** The size of a TLS record. */
export const SMALL_READ_BYTES = 16 * 1024;

const onread: OnReadOpts = {
  // Every connection reads into the same buffer, and copies out of it at once.
  buffer: Buffer.alloc(SMALL_READ_BYTES),
  callback(this: Socket, length, buffer) {
    return this.push(Buffer.from(buffer.subarray(0, length)));
  },
};

export function withSmallReads(options: buildConnector.BuildOptions): buildConnector.connector {
  const reading = { highWaterMark: 0, onread };
  const connect = buildConnector({ ...options, ...reading });
  return (target, done) =>
    connect(target, (...outcome) => {
      // With `onread`, a socket's own `read` starts the next read even if it has just returned a chunk.
      if (outcome[1]) Reflect.set(outcome[1], 'read', Reflect.get(Readable.prototype, 'read'));
      done(...outcome);
    });
}
