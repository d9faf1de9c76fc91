/**
 * One pooled account. Its cookies are cached in the shared store, and a lock there lets one gateway
 * sign in while the others wait.
 */
import { createHash, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Store } from '../../protocol/store.ts';
import { parseCookiesTxt } from './cookies-txt.ts';
import { jarOf, type Jar } from './jar.ts';
import type { Account, PoolSettings } from './settings.ts';
import { SignInError, type SignInSite } from './site.ts';
import { VISIT_TIMEOUT_MS, Visitor } from './visitor.ts';

const CACHE_MS = 30 * 86_400_000;
/** How long an account is left alone after a failure, so that a wrong password does not get it locked. */
const REST_MS = 60_000;
/** Any reader can ask for a page that looks signed out, so sign-ins on that evidence are rationed. */
const SIGN_INS = { limit: 6, perMs: 600_000 };
const POLL_MS = 50;

export interface SignedIn {
  /** New at each sign-in. */
  readonly generation: string;
  readonly jar: Jar;
}

export interface PoolServices {
  readonly store: Pick<Store, 'get' | 'getMany' | 'commit' | 'increment'>;
  readonly warn: (message: string) => void;
}

export class PooledAccount {
  readonly id: string;
  readonly #site: SignInSite;
  readonly #pool: PoolSettings;
  readonly #account: Account;
  readonly #services: PoolServices;
  readonly #renewals = new Map<string | undefined, Promise<SignedIn | undefined>>();
  #checked: { until: number; state: Promise<SignedIn | undefined> } | undefined;

  constructor(site: SignInSite, pool: PoolSettings, account: Account, services: PoolServices) {
    const named = JSON.stringify([site.upstream.origin, account.username ?? account.cookies]);
    this.id = createHash('sha256').update(named).digest('base64url').slice(0, 22);
    this.#site = site;
    this.#pool = pool;
    this.#account = account;
    this.#services = services;
  }

  /** The account's cookies, after signing in if need be. Undefined while it cannot be used. */
  async current(): Promise<SignedIn | undefined> {
    const { check } = this.#pool;
    if (check === undefined) return this.renew(undefined);
    if (this.#checked === undefined || this.#checked.until <= Date.now()) {
      const state = this.renew(undefined).then((cached) => cached && this.renew(cached.generation));
      this.#checked = { until: Date.now() + check.everySeconds * 1000, state };
    }
    const state = await this.#checked.state.catch(() => undefined);
    if (state === undefined) this.#checked = undefined;
    return state;
  }

  /** Replaces a generation that seems to have expired. However many ask, the site sees one sign-in. */
  renew(stale: string | undefined): Promise<SignedIn | undefined> {
    let renewal = this.#renewals.get(stale);
    if (renewal === undefined) {
      renewal = this.#renewOrWait(stale).finally(() => this.#renewals.delete(stale));
      this.#renewals.set(stale, renewal);
      if (stale !== undefined && this.#checked) this.#checked.state = renewal;
    }
    return renewal;
  }

  #key(part: 'cookies' | 'resting' | 'lock' | 'count'): string {
    return `signin:1:{${this.id}}:${part}`;
  }

  async #renewOrWait(stale: string | undefined): Promise<SignedIn | undefined> {
    const { store } = this.#services;
    const [cookies, resting, lock] = [this.#key('cookies'), this.#key('resting'), this.#key('lock')];
    for (const deadline = Date.now() + 3 * VISIT_TIMEOUT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
      const [stored, rests] = await store.getMany([cookies, resting]);
      const cached = stored === undefined ? undefined : (JSON.parse(stored) as SignedIn);
      if (rests !== undefined) return undefined;
      if (cached !== undefined && cached.generation !== stale) return cached;

      const locked = await store.commit({
        expect: [
          { key: cookies, value: stored },
          { key: resting, value: undefined },
          { key: lock, value: undefined },
        ],
        put: [{ key: lock, value: '1', ttlMs: 2 * VISIT_TIMEOUT_MS + 5000 }],
      });
      if (!locked) continue;
      const outcome = await this.#replace(cached).then(
        (state) => ({
          state,
          put: state ? [{ key: cookies, value: JSON.stringify(state), ttlMs: CACHE_MS }] : [],
        }),
        (error: unknown) => {
          this.#report(
            error instanceof SignInError ? error.message : 'The site could not be reached or read.',
          );
          return { state: undefined, put: [{ key: resting, value: '1', ttlMs: REST_MS }] };
        },
      );
      await store.commit({ put: outcome.put, remove: [lock] });
      return outcome.state;
    }
    return undefined;
  }

  /** Undefined if there is only a reader's request to say that the cookies have expired, and no way to find out. */
  async #replace(cached: SignedIn | undefined): Promise<SignedIn | undefined> {
    const signedIn = cached && (await new Visitor(this.#site, this.#pool, cached.jar).isSignedIn());
    if (signedIn) return cached;

    if (this.#account.cookies !== undefined) {
      if (cached === undefined)
        return { generation: randomUUID(), jar: this.#imported(this.#account.cookies) };
      if (signedIn === false) throw new SignInError('Its imported cookies have expired. Export them again.');
    }
    const count = await this.#services.store.increment(this.#key('count'), 1, SIGN_INS.perMs);
    if (count > SIGN_INS.limit && cached !== undefined) return undefined;
    if (this.#account.cookies !== undefined) {
      this.#report('Its imported cookies seem to have expired. Export them again.');
      return undefined;
    }
    const visitor = new Visitor(this.#site, this.#pool, []);
    await visitor.signIn(this.#pool.form!, this.#account);
    return { generation: randomUUID(), jar: visitor.jar };
  }

  /** An export often holds every cookie of a browser; only the site's are taken. */
  #imported(text: string): Jar {
    const { upstream } = this.#site;
    const jar = jarOf(
      parseCookiesTxt(text).filter(
        ({ domain }) =>
          `.${upstream.hostname}`.endsWith(`.${domain}`) ||
          (URL.canParse(`https://${domain}`) && this.#site.covers(new URL(`https://${domain}`))),
      ),
    );
    if (jar.length === 0)
      throw new SignInError(`Its cookies.txt has no live cookie for ${upstream.hostname}.`);
    return jar;
  }

  #report(reason: string): void {
    const number = this.#pool.accounts.indexOf(this.#account) + 1;
    this.#services.warn(`Account ${number} of ${this.#site.id} is not signed in. ${reason}`);
  }
}
