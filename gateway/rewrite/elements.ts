/** What changes in each start tag of a page. */
import { isOutOfBounds, isUnpolicedHint } from './confine.ts';
import type { SitePolicy } from './csp.ts';
import type { Links } from './links.ts';
import type { Tag } from './tag.ts';
import { rewriteText } from './text.ts';

export interface Page {
  readonly links: Links;
  readonly policy: SitePolicy;
  /** The upstream URL of the page. */
  readonly url: string;
  readonly charset: string;
}

const ONE_URL = new Set(
  'href src action formaction poster cite background manifest longdesc codebase xlink:href'.split(' '),
);
/** Shown or read out to the reader, or compared as names. */
const NOT_LINKS = /^(alt|title|placeholder|label|aria-.*|xmlns(:.*)?|itemtype|srcdoc)$/;
const CAN_USE_CORS = new Set(['script', 'link', 'img', 'video', 'audio']);

const lowerCase = (tag: Tag, name: string): string => tag.get(name)?.trim().toLowerCase() ?? '';

export class Elements {
  readonly #page: Page;
  #base: string | undefined;

  constructor(page: Page) {
    this.#page = page;
  }

  rewrite(tag: Tag): void {
    if (tag.attributes.length === 0) return;
    this.#rewriteLinks(tag);
    if (tag.name === 'base' && tag.get('href') !== undefined) this.#base ??= this.#targetOf(tag)?.href;
    if (tag.name === 'meta') this.#rewriteMeta(tag);
    if (tag.name === 'script' || tag.name === 'link') this.#dropIntegrity(tag);
    if (CAN_USE_CORS.has(tag.name)) this.#sendSessionCookie(tag);
    if (this.#page.links.page.site.confine) this.#confine(tag);
  }

  #targetOf(tag: Tag): URL | null {
    const url = tag.get(tag.name === 'link' || tag.name === 'base' ? 'href' : 'src');
    return url === undefined ? null : URL.parse(url, this.#base ?? this.#page.url);
  }

  #rewriteLinks(tag: Tag): void {
    const { links } = this.#page;
    const showsValue = tag.name === 'input' && !/^(hidden|radio|checkbox)$/.test(lowerCase(tag, 'type'));
    for (const { name, value } of tag.attributes) {
      const isOneUrl = ONE_URL.has(name) && !/^\s*javascript:/i.test(value);
      const rewritten = isOneUrl ? links.rewrite(value) : rewriteText(value, links);
      if (rewritten === value || NOT_LINKS.test(name) || (name === 'value' && showsValue)) continue;
      // Of two attributes with one name, browsers read the first.
      if (tag.get(name) === value) tag.set(name, rewritten);
    }
  }

  #rewriteMeta(tag: Tag): void {
    const content = tag.get('content');
    if (content !== undefined && lowerCase(tag, 'http-equiv') === 'content-security-policy') {
      tag.set('content', this.#page.policy.rewrite(content));
    }
  }

  /** The file has not been fetched yet, and any script or style that passes the gateway may change. */
  #dropIntegrity(tag: Tag): void {
    const integrity = tag.get('integrity');
    const target = integrity === undefined ? null : this.#targetOf(tag);
    if (!integrity || !target || !this.#page.links.isProxied(target)) return;
    if (/^(image|font)$/.test(lowerCase(tag, 'as'))) return;
    tag.remove('integrity');
    const { policy } = this.#page;
    if (policy.allowsIntegrity(integrity)) tag.set('nonce', policy.nonce);
  }

  /** An anonymous CORS request to another of the site's hosts would carry no cookie, and be refused. */
  #sendSessionCookie(tag: Tag): void {
    const isModule = lowerCase(tag, 'type') === 'module' || lowerCase(tag, 'rel') === 'modulepreload';
    if (!isModule && tag.get('crossorigin') === undefined) return;
    if (/^(font|fetch)$/.test(lowerCase(tag, 'as'))) return;
    const { directory, page } = this.#page.links;
    const route = directory.routeTo(this.#targetOf(tag)?.origin ?? '');
    if (route?.site === page.site && route.proxied !== page.proxied)
      tag.set('crossorigin', 'use-credentials');
  }

  #confine(tag: Tag): void {
    if (tag.name === 'script' && lowerCase(tag, 'type') === 'speculationrules') tag.set('type', 'text/plain');
    const isHint = tag.name === 'link' && isUnpolicedHint(lowerCase(tag, 'rel'));
    // Chromium opens a connection for a frame before it asks the policy.
    const isFrame = tag.name === 'iframe' || tag.name === 'frame';
    if ((isHint || isFrame) && isOutOfBounds(this.#targetOf(tag), this.#page.links)) {
      tag.remove(isHint ? 'href' : 'src');
    }
  }
}
