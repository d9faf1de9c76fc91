/** Turns an upstream's response into the one for the reader. */
import { randomBytes } from 'node:crypto';
import { PassThrough, pipeline, type Readable } from 'node:stream';
import { constants, createGzip } from 'node:zlib';
import { rewriteBody } from './body.ts';
import { accepts, decompress, parseCodings } from './compression.ts';
import { SitePolicy } from './csp.ts';
import type { Page } from './elements.ts';
import { headerText, type Exchange, type HeaderMap } from './exchange.ts';
import { ALLOW_ORIGIN, corsHeaders, rewriteHeaders, varyOn } from './headers.ts';
import { Links } from './links.ts';
import { mediaOf } from './media.ts';
import type { Chunks } from './peek.ts';

export { accepts } from './compression.ts';
export { BadBodyError } from './errors.ts';
export type { Exchange, HeaderMap } from './exchange.ts';

export interface Rewritten {
  readonly headers: HeaderMap;
  /** The upstream's own stream, if its bytes pass untouched. Destroying it destroys the upstream's. */
  readonly body: Readable;
}

const OF_THE_OLD_BYTES = [
  'content-length',
  'content-encoding',
  'accept-ranges',
  'content-md5',
  'digest',
  'content-digest',
  'repr-digest',
];

function forgetOldBytes(headers: HeaderMap): void {
  for (const name of OF_THE_OLD_BYTES) delete headers[name];
  // A weak tag still revalidates, but cannot be used to join a range of the original to a rewritten copy.
  if (headers.etag) headers.etag = headerText(headers, 'etag').replace(/^(?!W\/)/, 'W/');
}

function toStream(chunks: Chunks, upstream: Readable, compress: boolean): Readable {
  const output = compress ? createGzip({ level: 4, flush: constants.Z_SYNC_FLUSH }) : new PassThrough();
  // A generator that is waiting for the upstream cannot be stopped, so the upstream is stopped directly.
  output.once('close', () => upstream.destroy());
  return pipeline(chunks, output, () => {});
}

/**
 * Resolves once the first bytes of a body that needs work have been seen. Rejects with `BadBodyError`, or with
 * the upstream stream's own error; a later fault destroys `body` with the same. Set-Cookie, Cache-Control and
 * hop-by-hop headers are left to the caller.
 */
export async function rewriteResponse(
  exchange: Exchange,
  newNonce = (): string => randomBytes(16).toString('base64'),
): Promise<Rewritten> {
  const { directory, route, request, response } = exchange;
  // The error is not lost: reading the stream throws it.
  response.body.on('error', () => {});
  const links = new Links(directory, route);
  const url = route.upstream + request.target;
  const page: Page = { links, policy: new SitePolicy(links, newNonce), url, charset: 'utf-8' };
  try {
    const cors = ALLOW_ORIGIN in response.headers ? await corsHeaders(exchange) : undefined;
    const headers = rewriteHeaders(exchange, page, cors);
    await directory.saved();
    return await withBody(exchange, page, headers);
  } catch (error) {
    response.body.destroy();
    throw error;
  }
}

async function withBody(exchange: Exchange, page: Page, headers: HeaderMap): Promise<Rewritten> {
  const { request, response } = exchange;
  const media = mediaOf(exchange);
  const codings = parseCodings(headerText(response.headers, 'content-encoding'));
  const accepted = headerText(request.headers, 'accept-encoding');
  const isCompressed = codings.length > 0;
  if (isCompressed) headers.vary = varyOn(headers, 'Accept-Encoding');
  const isReadable = response.status === 206 || codings.every((coding) => accepts(accepted, coding));
  if (media.rewrite === 'none' && isReadable) return { headers, body: response.body };

  forgetOldBytes(headers);
  if (request.method === 'HEAD' || [101, 204, 205, 304].includes(response.status)) {
    return { headers, body: response.body };
  }
  const raw: Chunks = response.body[Symbol.asyncIterator]();
  const { chunks, charset } = await rewriteBody(
    isCompressed ? decompress(raw, codings) : raw,
    media,
    page,
    isCompressed,
  );
  if (charset) headers['content-type'] = `${media.type}; charset=${charset}`;
  const compress = isCompressed && accepts(accepted, 'gzip');
  if (compress) headers['content-encoding'] = 'gzip';
  return { headers, body: toStream(chunks, response.body, compress) };
}
