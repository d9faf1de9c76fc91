/**
 * Which requests are for an article that is sold singly, and what its buyer may fetch.
 * An article's name is the SHA-256 of the JSON array `["anonpass article 1", host, path, parameters]`.
 * The host is the one that readers see, without its port, so a purchase outlasts a move of the upstream.
 */
import { hash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { ARTICLE_HEADER, PRICE_HEADER } from '../../protocol/credits.ts';
import { html } from '../../protocol/html.ts';
import { challenge, Denial } from '../access/denials.ts';
import { couldMatch, isPublic, parametersIn, splitTarget } from '../access/paths.ts';
import type { Site } from '../access/site.ts';
import type { Purchase } from './purchases.ts';

export interface Article {
  readonly name: string;
  readonly credits: number;
  readonly isChosenByQuery: boolean;
}

/** PHP and its like read `id[]` as `id`. */
const stemOf = ([name]: [string, string]): string => name.split('[', 1)[0]!;

/** Where a parameter is repeated, its spelling can decide which one the site reads, so all of the query counts. */
function choiceIn(query: string, names: readonly string[]): [string, string][] | string {
  const choosing = parametersIn(query).filter((pair) => names.includes(stemOf(pair)));
  return new Set(choosing.map(stemOf)).size < choosing.length ? query : choosing;
}

/** A path that could be read as several articles costs as much as the dearest. */
export function articleAt({ prices }: Site, origin: string, target: string): Article | undefined {
  if (prices.length === 0) return undefined;
  const matches = couldMatch(target);
  const matching = prices.filter(({ path }) => matches(path));
  if (matching.length === 0) return undefined;
  const [path, query] = splitTarget(target);
  const names = matching.flatMap(({ parameters }) => parameters);
  const choosing = choiceIn(query, names);
  // Sites redirect to add or drop a final slash, which must not cost a second payment.
  const parts = ['anonpass article 1', new URL(origin).hostname, path.replace(/\/$/, ''), choosing];
  return {
    name: hash('sha256', JSON.stringify(parts), 'base64url'),
    credits: Math.max(...matching.map(({ credits }) => credits)),
    isChosenByQuery: names.length > 0,
  };
}

export function buys(purchase: Purchase, article: Article): boolean {
  return purchase.article === article.name && purchase.paid >= article.credits;
}

/** Many sites let a form's fields override the query, and the gateway does not read bodies. */
export function couldChooseAnother({ isChosenByQuery }: Article, headers: IncomingHttpHeaders): boolean {
  const { 'content-type': type, 'transfer-encoding': coding, 'content-length': length } = headers;
  return isChosenByQuery && (type !== undefined || coding !== undefined || Number(length) > 0);
}

/** The server sells any name for any amount, so a purchase counts only if it could be of one of this site's. */
export function opensAsset(purchase: Purchase, site: Site, target: string): boolean {
  return site.prices.some(({ credits }) => purchase.paid >= credits) && isPublic(site.articleAssets, target);
}

export function paymentRequired({ name, credits }: Article, site: Site, server: string): Denial {
  const advice = html`<p>
      ${site.name} sells it singly, apart from any subscription. You pay from your Anon-Pass wallet, and the
      payment does not show who you are.
    </p>
    <ol>
      <li>Install the Anon-Pass extension and open its options.</li>
      <li>Enter the service address <code>${server}</code> and your code.</li>
      <li>Open this page again, and agree to the price.</li>
    </ol>
    <p>On the command line, use <code>anonpass fetch --pay</code>.</p>`;
  const headers = { ...challenge(server), [PRICE_HEADER]: String(credits), [ARTICLE_HEADER]: name };
  return new Denial(
    402,
    `This article costs ${credits} ${credits === 1 ? 'credit' : 'credits'}`,
    advice,
    headers,
  );
}
