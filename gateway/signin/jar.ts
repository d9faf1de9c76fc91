/** Cookies as plain values that fit in the store. tough-cookie decides which to keep and which to send. */
import { Cookie, CookieJar, type SerializedCookie } from 'tough-cookie';

export type Jar = readonly SerializedCookie[];

/** As in browsers, a larger cookie is ignored. */
const MAX_COOKIE_BYTES = 4096;
/** Past this the oldest cookies go. */
const MAX_JAR_BYTES = 48 * 1024;

function open(jar: Jar): CookieJar {
  return CookieJar.deserializeSync({
    version: '',
    storeType: null,
    rejectPublicSuffixes: true,
    cookies: [...jar],
  });
}

function save(opened: CookieJar): Jar {
  const cookies = opened.serializeSync()?.cookies ?? [];
  const live = cookies.filter((cookie) => Cookie.fromJSON(cookie)!.TTL() > 0);
  let room = MAX_JAR_BYTES;
  return live
    .toReversed()
    .filter((cookie) => (room -= JSON.stringify(cookie).length) >= 0)
    .reverse();
}

export function jarOf(cookies: readonly Cookie[]): Jar {
  return save(open(cookies.map((cookie) => cookie.toJSON())));
}

/** Where both have a cookie, `newer` wins. */
export function merged(older: Jar, newer: Jar): Jar {
  return save(open([...older, ...newer]));
}

export function afterSetCookies(jar: Jar, url: URL, lines: readonly string[]): Jar {
  const opened = open(jar);
  for (const line of lines) {
    const cookie = line.length <= MAX_COOKIE_BYTES ? Cookie.parse(line) : undefined;
    if (cookie === undefined) continue;
    // tough-cookie counts Max-Age from the last use, where browsers count it from now.
    if (typeof cookie.maxAge === 'number') {
      cookie.expires = new Date(Date.now() + Math.max(-1, Math.min(cookie.maxAge, 2 ** 31)) * 1000);
      cookie.maxAge = null;
    }
    opened.setCookieSync(cookie, url.href, { ignoreError: true });
  }
  return save(opened);
}

/** The value of the Cookie header for `url`, which may be empty. */
export function cookiesFor(jar: Jar, url: URL): string {
  return jar.length === 0 ? '' : open(jar).getCookieStringSync(url.href);
}
