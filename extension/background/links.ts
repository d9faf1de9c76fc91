/** Addresses that mean something to the extension on sites that are not its services'. */
import { LINK_PATH } from '../../protocol/codes.ts';
import type { Gateway } from '../../protocol/descriptor.ts';
import { isWithin } from './scope.ts';

function parseWebAddress(url: string | undefined): URL | undefined {
  return url !== undefined && /^https?:/.test(url) && URL.canParse(url) ? new URL(url) : undefined;
}

/** The address of the same page through one of `gateways`, if one proxies it. */
export function proxiedAddress(gateways: readonly Gateway[], url: string | undefined): string | undefined {
  const page = parseWebAddress(url);
  if (page === undefined) return undefined;
  const gateway = gateways.find(({ sites }) =>
    sites.some(
      ({ proxies }) =>
        proxies?.hosts.includes(page.hostname) ||
        proxies?.domains.some((domain) => isWithin(page.hostname, domain)),
    ),
  );
  const { hash } = page;
  page.hash = page.username = page.password = '';
  return gateway && `${gateway.origin}/login?qurl=${encodeURIComponent(page.href)}${hash}`;
}

/** A subscription link is a page of the server with the code in its fragment, which is never sent. */
export function subscriptionLink(url: string | undefined): { server: string; code: string } | undefined {
  const link = parseWebAddress(url);
  const code = new URLSearchParams(link?.hash.slice(1)).get('code');
  return link && code && link.pathname === LINK_PATH ? { server: link.origin, code } : undefined;
}
