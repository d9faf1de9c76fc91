/** The one decision behind the proxy, forward-auth and the plugin: may this request have this page? */
import type { IncomingHttpHeaders } from 'node:http';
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
  /** Path and query, as sent. */
  readonly target: string;
  readonly headers: IncomingHttpHeaders;
  /** The caller knows another reason why no session is needed. */
  readonly isOpen?: boolean;
}

/** On what ground a request was let in. A site must check an `own-login` itself. */
export type Access = 'session' | 'public' | 'own-login';
export const ACCESS_HEADER = 'anonpass-access';

export interface Admission {
  readonly access: Access;
  readonly session?: Session;
  /** An ordinary visitor to a publisher's own site, who has not asked to be hidden from it. */
  readonly isOrdinary?: true;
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

function decide(services: Services, question: Question, hasSecret: boolean, session?: Session): Admission {
  const { site, target, headers } = question;
  if (!target.startsWith('/')) throw badAddress('The request must name a path.');
  const isOpen = (): boolean => question.isOpen || isPublic(site.publicPaths, target);
  // A reader whose session has lapsed still wants to be anonymous, and never becomes an ordinary visitor.
  if (site.own && !hasSecret) {
    if (hasOwnLogin(site, headers)) return { access: 'own-login', isOrdinary: true };
    if (isOpen()) return { access: 'public', isOrdinary: true };
    throw noSession(site, services.settings.server);
  }
  if (isBlocked(site.blockedPaths, target)) throw blocked();
  if (session !== undefined) {
    chargeRequest(services, session, site);
    return { access: 'session', session };
  }
  if (isOpen()) return { access: 'public' };
  throw noSession(site, services.settings.server);
}

const OUTCOMES: Record<number, string> = { 401: 'no-session', 403: 'blocked', 429: 'over-limit' };

/**
 * Throws a `Denial`, or rejects as the store does. Give `answer` to tie it to the session: that happens
 * in the same step as the check, so that parallel requests cannot slip past the limit or the session's end.
 */
export async function admit(
  services: Services,
  question: Question,
  answer?: Parameters<Session['hold']>[0],
): Promise<Admission> {
  const bindings = bindingsIn(question.headers);
  let session: Session | undefined;
  for (const binding of bindings) session ??= await services.sessions.find(binding);
  const count = (outcome: string): void =>
    services.metrics.requests.inc({ site: question.site.name, outcome });
  try {
    const admission = decide(services, question, bindings.length > 0, session);
    if (answer) session?.hold(answer);
    count(admission.access);
    return admission;
  } catch (error) {
    if (error instanceof Denial) count(OUTCOMES[error.status] ?? 'malformed');
    if (answer) session?.own(answer.req.socket);
    throw error;
  }
}
