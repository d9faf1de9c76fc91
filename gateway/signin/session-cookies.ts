/** What each site knows a session by: its cookies and its account. One record, which expires with the session. */
import type { Store } from '../../protocol/store.ts';
import type { Jar } from './jar.ts';

/** Past this, the sites whose cookies changed longest ago are dropped. */
const MAX_RECORD_BYTES = 128 * 1024;

export interface SessionTerm {
  readonly binding: string;
  /** When the session ends unless it is extended, in unix milliseconds. */
  readonly expiresMs: number;
}

export interface SiteState {
  readonly jar: Jar;
  readonly account?: string;
  readonly generation?: string;
}

interface SessionRecord {
  readonly expiresMs: number;
  readonly sites: readonly (readonly [id: string, state: SiteState])[];
}

const keyOf = (binding: string): string => `cookies:1:${binding}`;
const stateIn = (record: SessionRecord | undefined, site: string): SiteState | undefined =>
  record?.sites.find(([id]) => id === site)?.[1];

function withState(
  record: SessionRecord | undefined,
  site: string,
  state: SiteState,
): SessionRecord['sites'] {
  let room = MAX_RECORD_BYTES;
  const others = record?.sites.filter(([id]) => id !== site) ?? [];
  return [[site, state] as const, ...others].filter((entry) => (room -= JSON.stringify(entry).length) >= 0);
}

export class SessionCookies {
  readonly #store: Pick<Store, 'get' | 'commit'>;
  readonly #now: () => number;

  constructor(store: Pick<Store, 'get' | 'commit'>, now: () => number) {
    this.#store = store;
    this.#now = now;
  }

  async read({ binding }: SessionTerm, site: string): Promise<SiteState | undefined> {
    const stored = await this.#store.get(keyOf(binding));
    return stored === undefined ? undefined : stateIn(JSON.parse(stored) as SessionRecord, site);
  }

  /** `change` may run again if another request of the session gets in first. Undefined changes nothing. */
  async update(
    session: SessionTerm,
    site: string,
    change: (state: SiteState | undefined) => SiteState | undefined,
  ): Promise<SiteState | undefined> {
    const record = await this.#rewrite(session, (before) => {
      const state = change(stateIn(before, site));
      return state && withState(before, site, state);
    });
    return stateIn(record, site);
  }

  async extend(session: SessionTerm): Promise<void> {
    await this.#rewrite(session, (record) =>
      record && record.expiresMs < session.expiresMs ? record.sites : undefined,
    );
  }

  async forget(binding: string): Promise<void> {
    const key = keyOf(binding);
    if ((await this.#store.get(key)) !== undefined) await this.#store.commit({ remove: [key] });
  }

  async #rewrite(
    session: SessionTerm,
    change: (record: SessionRecord | undefined) => SessionRecord['sites'] | undefined,
  ): Promise<SessionRecord | undefined> {
    const key = keyOf(session.binding);
    for (;;) {
      const stored = await this.#store.get(key);
      const before = stored === undefined ? undefined : (JSON.parse(stored) as SessionRecord);
      const sites = change(before);
      if (sites === undefined) return before;
      const after = { expiresMs: Math.max(before?.expiresMs ?? 0, session.expiresMs), sites };
      const ttlMs = Math.ceil(after.expiresMs - this.#now());
      if (ttlMs <= 0) return after;
      const put = [{ key, value: JSON.stringify(after), ttlMs }];
      if (await this.#store.commit({ expect: [{ key, value: stored }], put })) return after;
    }
  }
}
