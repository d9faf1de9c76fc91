/** A site's accounts, handed to sessions in turn. */
import { PooledAccount, type PoolServices, type SignedIn } from './account.ts';
import { merged } from './jar.ts';
import type { SiteState } from './session-cookies.ts';
import type { PoolSettings } from './settings.ts';
import { redirectTarget, SignInError, type HeaderValues, type SignInSite } from './site.ts';

/** One request waits for no more accounts than this; the next request goes on down the pool. */
const MAX_WAIT_MS = 30_000;

function seated(account: PooledAccount, { generation, jar }: SignedIn, before?: SiteState): SiteState {
  return { account: account.id, generation, jar: merged(before?.jar ?? [], jar) };
}

export class AccountPool {
  readonly #site: SignInSite;
  readonly #settings: PoolSettings;
  readonly #services: PoolServices;
  readonly #accounts: PooledAccount[];
  readonly #signInPages: URL[];

  constructor(site: SignInSite, settings: PoolSettings, services: PoolServices) {
    this.#site = site;
    this.#settings = settings;
    this.#services = services;
    this.#accounts = settings.accounts.map((account) => new PooledAccount(site, settings, account, services));
    const pages = [...settings.signedOut.redirectsTo, ...(settings.form ? [settings.form.url] : [])];
    this.#signInPages = pages.map((address) => new URL(address, site.upstream));
  }

  /** The state with which a session should make its next request: `held` itself, if that is still good. */
  async ready(held: SiteState | undefined): Promise<SiteState> {
    const account = this.#accounts.find(({ id }) => id === held?.account);
    if (held === undefined || account === undefined) return this.#assign();
    if (this.#settings.check === undefined) return held;
    const state = await account.current();
    if (state === undefined) return this.#assign(account);
    return state.generation === held.generation ? held : seated(account, state, held);
  }

  showsSignedOut(url: URL, status: number, headers: HeaderValues): boolean {
    if (this.#settings.signedOut.statuses.includes(status)) return true;
    const target = redirectTarget(url, status, headers);
    return this.#signInPages.some(
      ({ host, pathname }) => target?.host === host && target.pathname === pathname,
    );
  }

  /** After the site has turned `held` away: the same account signed in again, or else another. */
  async recover(held: SiteState): Promise<SiteState> {
    const account = this.#accounts.find(({ id }) => id === held.account);
    const state = await account?.renew(held.generation);
    return account && state ? seated(account, state, held) : this.#assign(account);
  }

  /** Takes the next turn, or goes on from an account that has failed, which comes last. */
  async #assign(failed?: PooledAccount): Promise<SiteState> {
    const accounts = this.#accounts;
    const first = failed
      ? accounts.indexOf(failed) + 1
      : (await this.#services.store.increment(`signin:1:turn:${accounts[0]!.id}`, 1)) - 1;
    const deadline = Date.now() + MAX_WAIT_MS;
    for (let step = 0; step < accounts.length && Date.now() < deadline; step++) {
      const account = accounts[(first + step) % accounts.length]!;
      const state = await account.current();
      if (state !== undefined) return seated(account, state);
    }
    throw new SignInError(`None of the gateway's accounts at ${this.#site.id} can sign in just now.`);
  }
}
