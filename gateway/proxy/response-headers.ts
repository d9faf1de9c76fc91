/** The headers of an answer that concern the connection, the cookies and the caches. Links are in ../rewrite/. */
import type { IncomingHttpHeaders } from 'node:http';
import type { Admission } from '../access/admit.ts';
import { privateCacheControl, SHARED_CACHE_HEADER } from '../access/caching.ts';

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade)$/;
/** A site may not speak to a proxy in front of the gateway, or ask an anonymous reader for a name. */
const NOT_FOR_ANONYMOUS = /^(set-cookie2?|www-authenticate|x-accel-.*|x-sendfile|anonpass-.*)$/;

export function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const { connection = 'keep-alive' } = headers;
  const listed =
    connection === 'keep-alive'
      ? undefined
      : new Set(
          String(connection)
            .toLowerCase()
            .match(/[^\s,]+/g),
        );
  const kept: IncomingHttpHeaders = {};
  for (const name of Object.keys(headers)) {
    if (headers[name] !== undefined && !HOP_BY_HOP.test(name) && !listed?.has(name))
      kept[name] = headers[name];
  }
  return kept;
}

export function headersForReader(
  given: IncomingHttpHeaders,
  { access, isOrdinary }: Admission,
  setCookie: string[],
): IncomingHttpHeaders {
  const headers = endToEnd(given);
  const isProtected = access !== 'public';
  for (const name in headers) {
    const isDropped =
      (!isOrdinary && NOT_FOR_ANONYMOUS.test(name)) || (isProtected && SHARED_CACHE_HEADER.test(name));
    if (isDropped) delete headers[name];
  }
  if (setCookie.length > 0) headers['set-cookie'] = setCookie;
  if (isProtected) headers['cache-control'] = privateCacheControl(headers['cache-control']);
  // Node garbles a file name that is not ASCII if it has seen the length first.
  const length = headers['content-length'];
  if (length !== undefined && headers['content-disposition'] !== undefined) {
    delete headers['content-length'];
    headers['content-length'] = length;
  }
  return headers;
}
