/** A hashed name that came from a domain rule is in no configuration, so gateways share it through the store. */
import { LRUCache } from 'lru-cache';
import type { Store } from '../../protocol/store.ts';

export type NameStore = Pick<Store, 'get' | 'commit'>;

const DAY_MS = 86_400_000;
const KEPT_MS = 90 * DAY_MS;
/** Anyone can invent names under a domain, so each process writes only so many. */
export const MAX_NAMES_PER_DAY = 2000;

const keyOf = (label: string): string => `gateway:v1:name:${label}`;

export class LongNames {
  readonly #store: NameStore;
  readonly #written = new LRUCache<string, string>({ max: MAX_NAMES_PER_DAY, ttl: DAY_MS });
  readonly #writing = new Set<Promise<unknown>>();

  constructor(store: NameStore) {
    this.#store = store;
  }

  remember(label: string, origin: string): void {
    if (this.#written.has(label)) return;
    if (this.#written.size >= MAX_NAMES_PER_DAY && !this.#written.purgeStale()) return;
    this.#written.set(label, origin);
    const write = this.#store
      .commit({ put: [{ key: keyOf(label), value: origin, ttlMs: KEPT_MS }] })
      // The next page that names this host tries again.
      .catch(() => this.#written.delete(label))
      .finally(() => this.#writing.delete(write));
    this.#writing.add(write);
  }

  async recall(label: string): Promise<string | undefined> {
    return this.#written.get(label) ?? (await this.#store.get(keyOf(label)));
  }

  saved(): Promise<unknown> | undefined {
    return this.#writing.size > 0 ? Promise.all(this.#writing) : undefined;
  }
}
