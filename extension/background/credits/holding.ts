/**
 * Which pages an identity's tabs may load where articles are sold. A session must not ask for a priced page, since
 * the purchase that follows would be linked to it, and a purchase must ask for no page but its own.
 */
import type browser from 'webextension-polyfill';
import { PRICE_HEADER } from '../../../protocol/credits.ts';
import type { Identity, Service } from '../service.ts';
import { isSameArticle, noteQuote } from './prices.ts';

const MAX_PASSES = 20;
/** Chromium limits the size of a rule's expression, and the number of such rules. */
const MAX_PREFIX_LENGTH = 24;
const MAX_PREFIXES = 40;

/** A few short beginnings that cover all of the priced paths. The hold page lets through what else they cover. */
export function pricedPrefixes({ subscription }: Service): string[] {
  const beginnings = subscription.gateways
    .flatMap(({ sites }) => sites.flatMap(({ prices = [] }) => prices))
    .map(({ path }) => /^[\w/.-]*/.exec(path.replace(/\/$/, ''))![0].toLowerCase());
  for (let length = MAX_PREFIX_LENGTH; ; length--) {
    const prefixes = new Set(beginnings.map((path) => path.slice(0, length)));
    if (prefixes.size <= MAX_PREFIXES) return [...prefixes];
  }
}

/** The hosts that have priced paths. */
export function sellingHosts({ subscription }: Service): string[] {
  return subscription.gateways
    .flatMap(({ sites }) => sites.filter(({ prices = [] }) => prices.length > 0))
    .map(({ origin }) => new URL(origin).hostname);
}

function requested(url: string): string {
  return new URL(url).href.replace(/#.*/s, '');
}

/** Lets the identity's tabs load `url`, which the hold page has dealt with. */
export function givePass(service: Service, identity: Identity, url: string): void {
  if (identity.article === undefined && sellingHosts(service).length === 0) return;
  identity.passes = [...new Set([requested(url), ...(identity.passes ?? [])])].slice(0, MAX_PASSES);
}

export function hasPass({ identity }: Service, url: string): boolean {
  return identity?.passes?.includes(requested(url)) === true;
}

/** Whether the browser's identity is a purchase that has not run out, and of `url` if that is given. */
export function isReading(service: Service, url?: string): boolean {
  const article = service.identity?.article;
  if (article === undefined || article.until <= Date.now()) return false;
  return url === undefined || isSameArticle(service, article.url, url);
}

/** Whether the gateway answered with a price, which is then remembered for the hold page. */
export function takeQuote(
  service: Service,
  answer: browser.WebRequest.OnResponseStartedDetailsType,
): boolean {
  const price = answer.responseHeaders?.find(({ name }) => name.toLowerCase() === PRICE_HEADER)?.value ?? '';
  if (answer.statusCode !== 402 || !/^[1-9]\d{0,14}$/.test(price)) return false;
  noteQuote(service, answer.url, Number(price));
  return true;
}
