/** Who the gateway is to an upstream site, request by request: its header, its account and its cookies. */
import { cookiePairs } from '../sessions/secret.ts';
import type { PoolServices } from './account.ts';
import { afterSetCookies, cookiesFor } from './jar.ts';
import { forBrowser, passingRule } from './passed-cookies.ts';
import { AccountPool } from './pool.ts';
import { SessionCookies, type SessionTerm, type SiteState } from './session-cookies.ts';
import { isDowngrade, valuesOf, type HeaderValues, type SignInSite } from './site.ts';

export { SignInSettings } from './settings.ts';
export { SignInError, type SignInSite } from './site.ts';

export interface Outcome {
  /** The account had expired and is ready again: discard this answer, and prepare and send the request once more. */
  readonly retry: boolean;
  /** The only Set-Cookie lines that may go to the reader. */
  readonly setCookie: string[];
}

export interface Attempt {
  /** To add to the upstream request. */
  readonly headers: Record<string, string>;
  /** Call with the answer's head before passing it on. `mayRetry` is false on a second try. */
  observe(status: number, headers: HeaderValues, mayRetry: boolean): Promise<Outcome>;
}

function fixedHeader(site: SignInSite, url: URL): Record<string, string> {
  const { signIn, upstream } = site;
  if (signIn.by !== 'header' || isDowngrade(site, url)) return {};
  const meant = url.host === upstream.host || signIn.hosts.includes(url.host);
  return meant ? { [signIn.name.toLowerCase()]: signIn.value } : {};
}

export class UpstreamSignIn {
  readonly sessions: SessionCookies;
  readonly #services: PoolServices;
  readonly #pools = new Map<string, AccountPool>();
  readonly #assignments = new Map<string, Promise<SiteState>>();

  constructor(services: PoolServices, now: () => number) {
    this.#services = services;
    this.sessions = new SessionCookies(services.store, now);
  }

  /**
   * Without a session (a public path) the request carries no credential and no cookie is kept.
   * This and `observe` throw `SignInError` when no account can be used.
   */
  async prepare(
    site: SignInSite,
    reader: SessionTerm | undefined,
    url: URL,
    readerCookies?: string,
  ): Promise<Attempt> {
    const pool = this.#poolOf(site);
    // A reader chooses the URL, and must not be able to have an account's cookies sent in the clear.
    const session = pool && isDowngrade(site, url) ? undefined : reader;
    const state = session && (await this.#stateFor(site, session, pool));
    const passes = passingRule(site, (pool && state?.jar) ?? []);
    const pairs = cookiePairs(readerCookies).filter(passes);
    const stored = state && cookiesFor(state.jar, url);
    if (stored) pairs.unshift(stored);
    const added = session ? fixedHeader(site, url) : {};
    if (pairs.length > 0) added.cookie ??= pairs.join('; ');
    return {
      headers: added,
      observe: async (status, headers, mayRetry) => {
        if (mayRetry && session && state && pool?.showsSignedOut(url, status, headers)) {
          await this.#replace(site, session, state, await pool.recover(state));
          return { retry: true, setCookie: [] };
        }
        const lines = valuesOf(headers, 'set-cookie');
        if (lines.length === 0) return { retry: false, setCookie: [] };
        const kept = lines.filter((line) => !passes(line));
        if (session && site.keepsCookies && kept.length > 0) {
          await this.sessions.update(session, site.id, (held) =>
            // An answer to an earlier sign-in must not undo the cookies of a later one.
            held?.generation === state?.generation
              ? { ...held, jar: afterSetCookies(held?.jar ?? [], url, kept) }
              : undefined,
          );
        }
        return { retry: false, setCookie: lines.filter(passes).map(forBrowser) };
      },
    };
  }

  #poolOf(site: SignInSite): AccountPool | undefined {
    if (site.signIn.by !== 'accounts') return undefined;
    if (!this.#pools.has(site.id))
      this.#pools.set(site.id, new AccountPool(site, site.signIn, this.#services));
    return this.#pools.get(site.id);
  }

  /** The requests that open a page together share one turn at the pool. */
  #stateFor(
    site: SignInSite,
    session: SessionTerm,
    pool: AccountPool | undefined,
  ): Promise<SiteState | undefined> | undefined {
    if (pool === undefined) return site.keepsCookies ? this.sessions.read(session, site.id) : undefined;
    const key = `${session.binding} ${site.id}`;
    let assignment = this.#assignments.get(key);
    if (assignment === undefined) {
      assignment = this.#assign(site, session, pool).finally(() => this.#assignments.delete(key));
      this.#assignments.set(key, assignment);
    }
    return assignment;
  }

  async #assign(site: SignInSite, session: SessionTerm, pool: AccountPool): Promise<SiteState> {
    const held = await this.sessions.read(session, site.id);
    const ready = await pool.ready(held);
    return ready === held ? ready : this.#replace(site, session, held, ready);
  }

  /** If another request has replaced `old` already, its choice stands. */
  async #replace(
    site: SignInSite,
    session: SessionTerm,
    old: SiteState | undefined,
    next: SiteState,
  ): Promise<SiteState> {
    const change = (held: SiteState | undefined): SiteState | undefined =>
      held?.generation === old?.generation ? next : undefined;
    return (await this.sessions.update(session, site.id, change)) ?? next;
  }
}
