/** What signing in needs to know of a site, and of the gateway's way of calling it. */
import type { SignInSettings } from './settings.ts';

export type HeaderValues = Readonly<Record<string, string | string[] | undefined>>;

export interface OwnRequest {
  readonly url: URL;
  readonly method: 'GET' | 'POST';
  readonly headers: Record<string, string>;
  readonly body?: string | undefined;
}

export interface OwnResponse {
  readonly statusCode: number;
  readonly headers: HeaderValues;
  readonly body: AsyncIterable<Uint8Array>;
}

export interface SignInSite {
  /** Names the site in the store and in logs. */
  readonly id: string;
  readonly upstream: URL;
  readonly signIn: SignInSettings;
  /** Whether the gateway keeps cookies that the site sets during a session. */
  readonly keepsCookies: boolean;
  /** Whether the cookie of this name lives in the reader's browser instead. */
  passesCookie(name: string): boolean;
  /** Whether this host is one of the site's. */
  covers(url: URL): boolean;
  /** Makes one request with the gateway's usual headers and address checks, and follows no redirect. */
  send(request: OwnRequest, signal: AbortSignal): Promise<OwnResponse>;
}

/** The gateway could not sign in. The message is for the operator, and holds no secret. */
export class SignInError extends Error {
  override readonly name = 'SignInError';
}

export function valuesOf(headers: HeaderValues, name: string): string[] {
  const values = headers[name] ?? [];
  return typeof values === 'string' ? [values] : values;
}

/** Where a redirect leads, if the answer is one. */
export function redirectTarget(url: URL, status: number, headers: HeaderValues): URL | undefined {
  const [location] = valuesOf(headers, 'location');
  const redirects = status >= 301 && status <= 308 && location !== undefined && URL.canParse(location, url);
  return redirects ? new URL(location, url) : undefined;
}

/** A secret meant for an HTTPS site never travels in the clear. */
export function isDowngrade(site: SignInSite, url: URL): boolean {
  return site.upstream.protocol === 'https:' && url.protocol !== 'https:';
}
