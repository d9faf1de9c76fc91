/** Turns the origin of a link into the gateway's name for it. Paths and queries are never touched. */
import { isUtf8 } from 'node:buffer';
import type { Route, SiteDirectory } from '../sites/index.ts';
import { KEEP, toBytes } from './stage.ts';

/** As browsers read it: after any blanks, and with backslashes for slashes. */
// oxlint-disable-next-line no-control-regex
const LEADING_ORIGIN = /^([\0- ]*)(?:(https?|wss?):)?[/\\]{2,}([^/\\?# ]+)/i;

function decodeInternationalName(authority: string): string {
  if (!/[\x80-\xff\udc80-\udcff]/.test(authority)) return authority;
  const bytes = toBytes(authority);
  return isUtf8(bytes) ? bytes.toString() : authority;
}

export class Links {
  readonly directory: SiteDirectory;
  /** The route of the response that holds the links. */
  readonly page: Route;

  constructor(directory: SiteDirectory, page: Route) {
    this.directory = directory;
    this.page = page;
  }

  /** `scheme` is absent in a protocol-relative link. */
  routeTo(scheme: string | undefined, authority: string): Route | undefined {
    const isSecure = scheme ? /^(https|wss)$/i.test(scheme) : this.page.upstream.startsWith('https:');
    return this.directory.routeTo(`${isSecure ? 'https' : 'http'}://${authority}`);
  }

  /** What to write in place of a link's host, if anything. */
  proxiedHost(scheme: string | undefined, authority: string): string | undefined {
    const route = this.routeTo(scheme, authority);
    if (route) return route.proxied.slice(route.proxied.indexOf('//') + 2);
    // A replacement may have put one of the gateway's names after the upstream's scheme.
    return authority.endsWith(`.${this.directory.gateway.host}`) ? authority : undefined;
  }

  proxiedScheme(scheme: string): string {
    return (/^ws/i.test(scheme) ? 'ws' : 'http') + (this.directory.gateway.protocol === 'https:' ? 's' : '');
  }

  /** Rewrites text that is one URL, relative or absolute. */
  rewrite(url: string): string {
    const [origin, blanks, scheme, authority] = LEADING_ORIGIN.exec(url) ?? [];
    if (!origin || !authority || authority.includes(KEEP)) return url;
    const host = this.proxiedHost(scheme, decodeInternationalName(authority));
    if (!host) return url;
    return `${blanks}${scheme ? `${this.proxiedScheme(scheme)}:` : ''}//${host}${url.slice(origin.length)}`;
  }

  /** Whether an upstream URL will be fetched through the gateway. */
  isProxied(url: URL): boolean {
    return this.directory.isGatewayHost(url) || this.directory.routeTo(url.origin) !== undefined;
  }
}
