/** The one decision behind the proxy, forward-auth and the plugin: may this request have this page? */
import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import {
  articleAt,
  buys,
  couldChooseAnother,
  opensAsset,
  paymentRequired,
  type Article,
} from '../credits/articles.ts';
import { purchaseId } from '../credits/purchases.ts';
import type { Services } from '../services.ts';
import type { LimitName } from '../sessions/reports.ts';
import { bindingsIn, cookieName, cookiePairs } from '../sessions/secret.ts';
import type { Session } from '../sessions/session.ts';
import { matchesWildcard } from '../sites/wildcard.ts';
import { badAddress, blocked, Denial, noSession, overLimit } from './denials.ts';
import { isBlocked, isPublic } from './paths.ts';
import type { Site } from './site.ts';

export interface Question {
  readonly site: Site;
  /** The origin at which readers find the site. */
  readonly origin: string;
  /** Path and query, as sent. */
  readonly target: string;
  readonly headers: IncomingHttpHeaders;
  /** The caller knows another reason why no session is needed. */
  readonly isOpen?: boolean;
}

/** On what ground a request was let in. A site must check an `own-login` itself. */
export type Access = 'session' | 'purchase' | 'public' | 'own-login';
export const ACCESS_HEADER = 'anonpass-access';

export interface Admission {
  readonly access: Access;
  readonly session?: Session;
  /** An ordinary visitor to a publisher's own site, who has not asked to be hidden from it. */
  readonly isOrdinary?: boolean;
}

function hasOwnLogin({ own }: Site, { cookie }: IncomingHttpHeaders): boolean {
  const names = cookiePairs(cookie).map(cookieName);
  return (own?.ownLogin?.cookies ?? []).some((wanted) => names.some((name) => matchesWildcard(wanted, name)));
}

function chargeRequest({ settings, recorder }: Services, session: Session, site: Site): void {
  const { limits } = settings;
  const refuseIf = (limit: LimitName, waitMs: number): void => {
    if (waitMs === 0) return;
    recorder.limitTripped(session, site, limit);
    throw overLimit(waitMs);
  };
  const requests = session.allowance('requests', limits.requests);
  refuseIf('parallel', session.answersInFlight >= limits.parallel ? 1000 : 0);
  refuseIf('bytes', session.allowance('bytes', limits.bytes).waitMs(1));
  refuseIf('requests', requests.waitMs(1));
  requests.spend(1);
  recorder.visited(session, site);
}

/** What a request's secrets hold. */
interface Standing {
  readonly hasSecret: boolean;
  /** What the request must have bought, if anything. */
  readonly article: Article | undefined;
  readonly subscription: Session | undefined;
  /** The subscription's session or the purchase that covers the request. */
  readonly session: Session | undefined;
}

async function standingOf(
  { sessions }: Services,
  { site, origin, target, headers }: Question,
): Promise<Standing> {
  const bindings = bindingsIn(headers);
  const article = articleAt(site, origin, target);
  let subscription: Session | undefined;
  for (const binding of bindings) subscription ??= await sessions.find(binding);
  let session = article === undefined ? subscription : undefined;
  for (const binding of bindings) {
    if (session !== undefined || site.prices.length === 0) break;
    const held = await sessions.find(purchaseId(binding));
    const purchase = held?.purchase;
    if (purchase && (article ? buys(purchase, article) : opensAsset(purchase, site, target))) session = held;
  }
  return { hasSecret: bindings.length > 0, article, subscription, session };
}

function decide(
  services: Services,
  question: Question,
  { hasSecret, article, session }: Standing,
): Admission {
  const { site, target, headers } = question;
  const { server } = services.settings;
  if (!target.startsWith('/')) throw badAddress('The request must name a path.');
  // A reader whose session has lapsed still wants to be anonymous, and never becomes an ordinary visitor.
  const isOrdinary = site.own !== undefined && !hasSecret;
  if (isOrdinary && hasOwnLogin(site, headers)) return { access: 'own-login', isOrdinary };
  if (!isOrdinary && isBlocked(site.blockedPaths, target)) throw blocked();
  if (article && couldChooseAnother(article, headers))
    throw badAddress('Ask for this article without a body.');
  if (session !== undefined) {
    chargeRequest(services, session, site);
    return { access: session.purchase ? 'purchase' : 'session', session };
  }
  if (article !== undefined) throw paymentRequired(article, site, server);
  if (question.isOpen || isPublic(site.publicPaths, target)) return { access: 'public', isOrdinary };
  throw noSession(site, server);
}

const OUTCOMES: Record<number, string> = {
  401: 'no-session',
  402: 'not-paid',
  403: 'blocked',
  429: 'over-limit',
};

/**
 * Throws a `Denial`, or rejects as the store does. Give `answer` to tie it to the session: that happens
 * in the same step as the check, so that parallel requests cannot slip past the limit.
 */
export async function admit(
  services: Services,
  question: Question,
  answer?: ServerResponse,
): Promise<Admission> {
  const standing = await standingOf(services, question);
  const count = (outcome: string): void => services.metrics.countRequest(question.site.name, outcome);
  try {
    const admission = decide(services, question, standing);
    if (answer) standing.session?.hold(answer);
    count(admission.access);
    return admission;
  } catch (error) {
    if (error instanceof Denial) count(OUTCOMES[error.status] ?? 'malformed');
    if (answer) (standing.session ?? standing.subscription)?.own(answer.req.socket);
    throw error;
  }
}
