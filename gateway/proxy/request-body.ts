/** A request's body on its way upstream, within the limit on uploads. */
import type { IncomingMessage } from 'node:http';
import { Transform, type Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { tooLarge } from '../access/denials.ts';

/** A body up to this size is held, so that the request can be sent again after a fresh sign-in. */
const MAX_HELD_BYTES = 64 * 1024;

function streamed(request: IncomingMessage, limit: number): Readable {
  let size = 0;
  const body = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      size += chunk.length;
      done(size > limit ? tooLarge(limit) : null, chunk);
    },
  });
  // Not `pipeline`: a site that stops listening must not take the reader's connection, and so the answer, with it.
  request.on('error', (error) => body.destroy(error));
  return request
    .pipe(body)
    .on('error', () => {})
    .on('close', () => request.resume());
}

export async function bodyOf(
  request: IncomingMessage,
  limit: number,
): Promise<Buffer | Readable | undefined> {
  if (request.headers['transfer-encoding'] !== undefined) return streamed(request, limit);
  const length = Number(request.headers['content-length'] ?? 0);
  if (length > limit) throw tooLarge(limit);
  if (length === 0) return undefined;
  return length > MAX_HELD_BYTES ? streamed(request, limit) : buffer(request);
}
