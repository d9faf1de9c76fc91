/**
 * Node reads 64 KB from a connection at a time, and asks for more before that is used. A paced answer
 * would keep it all for many seconds, so its connection takes a little at a time and leaves the rest to TCP.
 */
import type { OnReadOpts, Socket } from 'node:net';

/** The size of a TLS record. */
const READ_BYTES = 16 * 1024;

const onread: OnReadOpts = {
  // Every connection reads into the same buffer, and copies out of it at once.
  buffer: Buffer.alloc(READ_BYTES),
  callback(this: Socket, length, buffer) {
    return this.push(Buffer.from(buffer.subarray(0, length)));
  },
};

/** Options for `net.connect` and `tls.connect`. */
export const SMALL_READS = { highWaterMark: 1, onread };
