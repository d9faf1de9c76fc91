/** One stanza, as it is gathered into a site's settings. */
import { isWithin, parseDomain, parseHost } from '../sites/hosts.ts';
import { SiteRules, type SiteRulesInput } from '../sites/settings.ts';
import type { CookieOption, Entry, ListField } from './directives.ts';
import { Skip, type Line } from './lines.ts';

/** Leaves room for a number that tells two equal titles apart. */
const MAX_TITLE = 190;

export class Stanza {
  /** The lines that are lost if the stanza turns out to name no host. */
  readonly lines: Line[];
  readonly #title: string;
  readonly #lists = new Map<ListField, Map<string, unknown>>();
  url: string | undefined;
  cookies: CookieOption = 'cookie';

  constructor(title: string, line: Line) {
    this.#title = title.slice(0, MAX_TITLE).trim();
    this.lines = [line];
  }

  add({ field, value }: Entry): void {
    const list = this.#lists.get(field) ?? new Map<string, unknown>();
    // A replacement that is given twice is made twice.
    const key = field === 'replacements' ? String(list.size) : JSON.stringify(value);
    const limit = SiteRules.shape[field].unwrap()._zod.bag.maximum as number;
    if (!list.has(key) && list.size >= limit) throw new Skip(`A site can have at most ${limit} ${field}.`);
    this.#lists.set(field, list.set(key, value));
  }

  /** Whether the stanza proxies a host within `domain`. */
  reaches(domain: string): boolean {
    const hosts = [...(this.url ? [new URL(this.url).origin] : []), ...this.#texts('hosts')].map(parseHost);
    const domains = this.#texts('domains').map(parseDomain);
    return (
      [...hosts, ...domains].some((rule) => rule && isWithin(rule.hostname, domain)) ||
      domains.some((rule) => rule && isWithin(domain, rule.hostname))
    );
  }

  /** Without a URL line, the first host or domain serves as the front page. */
  frontPage(): string | undefined {
    const first = this.url ?? this.#texts('hosts')[0] ?? this.#texts('domains')[0];
    return first && (first.includes('://') ? first : `https://${first}`);
  }

  toSite(url: string): SiteRulesInput {
    const lists = Object.keys(SiteRules.shape).flatMap((field) => {
      const list = this.#lists.get(field as ListField);
      return list ? [[field, [...list.values()]] as const] : [];
    });
    return {
      name: this.#title || new URL(url).hostname.slice(0, MAX_TITLE),
      url,
      ...Object.fromEntries(lists),
      ...(this.cookies === 'nocookie' && { keepCookies: false }),
      ...(this.cookies === 'cookiepassthrough' && { passCookies: ['*'] }),
    };
  }

  #texts(field: 'hosts' | 'domains'): string[] {
    return [...(this.#lists.get(field)?.values() ?? [])] as string[];
  }
}
