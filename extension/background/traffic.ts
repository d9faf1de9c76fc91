/** Learns from the answers that a service's tabs get. The browser reports only hosts that the reader has granted. */
import browser from 'webextension-polyfill';
import { AUTH_SCHEME } from '../../protocol/http.ts';
import { takeQuote } from './credits/holding.ts';
import type { Entrance } from './entrance.ts';
import { inTurn, type Identities } from './identities.ts';
import type { Service } from './service.ts';
import { saveIdentity } from './services.ts';
import { holdAddress } from './tabs.ts';

export type PageAnswer = browser.WebRequest.OnResponseStartedDetailsType;

function asksForSession({ statusCode, responseHeaders = [] }: PageAnswer): boolean {
  const challenge = responseHeaders.find(({ name }) => name.toLowerCase() === 'www-authenticate');
  return statusCode === 401 && challenge?.value?.startsWith(AUTH_SCHEME) === true;
}

export async function notePage(
  service: Service,
  answer: PageAnswer,
  identities: Identities,
  entrance: Entrance,
): Promise<void> {
  const { identity } = service;
  const admitted = identity?.tabs.includes(answer.tabId) === true;
  // A tab that was not let in can still get this far while the browser is starting.
  if (asksForSession(answer) || takeQuote(service, answer)) {
    await inTurn(service, async () => {
      // Many tabs can meet the same refusal.
      if (!admitted || service.identity !== identity || !service.open) return;
      entrance.countRefusal(service);
      await identities.end(service);
    });
    await browser.tabs.update(answer.tabId, { url: holdAddress(answer.url) });
    return;
  }
  if (identity === undefined || !admitted) return;
  entrance.forgetRefusals(service);
  identity.pages += 1;
  identity.usedAt = Date.now();
  if (identity.page !== undefined) identity.page.loaded = true;
  await identities.enforce();
  await saveIdentity(service);
}
