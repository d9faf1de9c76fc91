/** The default store: an LMDB file that any number of processes on one machine may open. */
import { mkdirSync } from 'node:fs';
import type { RootDatabase } from 'lmdb';
import type { Change, Claim, Entry, Store } from '../../protocol/store.ts';
import { openEnvironment } from './embedded-file.ts';
import { isLive, Tables } from './embedded-tables.ts';
import {
  checkFormat,
  checkKeys,
  checkStep,
  DEFAULT_TIMEOUT_MS,
  FORMAT,
  keysOfChange,
  keysOfClaim,
  lifetime,
  unavailable,
  withinDeadline,
  type FailureListener,
} from './rules.ts';

const PAGE = 1000;
const SWEEP_EVERY_MS = 5000;

export interface EmbeddedOptions {
  readonly now?: () => number;
  readonly timeoutMs?: number;
  readonly onFailure?: FailureListener | undefined;
}

/** Opens the store in `folder`, and creates it, readable by its owner alone, if it is not there. */
export async function openEmbeddedStore(folder: string, options: EmbeddedOptions = {}): Promise<Store> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const root = await openEnvironment(folder);
  try {
    const about = root.openDB<string, string>('about', { encoding: 'string' });
    if (about.get('format') === undefined) about.putSync('format', FORMAT);
    checkFormat(about.get('format') ?? FORMAT, `The store in ${folder}`);
    return new EmbeddedStore(root, options);
  } catch (error) {
    await root.close();
    throw error;
  }
}

function expiry(now: number, ttlMs: number): number {
  return ttlMs === 0 ? 0 : now + ttlMs;
}

class EmbeddedStore implements Store {
  readonly #root: RootDatabase;
  readonly #tables: Tables;
  readonly #now: () => number;
  readonly #options: EmbeddedOptions;
  readonly #sweeper: NodeJS.Timeout;
  #closed = false;

  constructor(root: RootDatabase, options: EmbeddedOptions) {
    this.#root = root;
    this.#tables = new Tables(root);
    this.#now = options.now ?? Date.now;
    this.#options = options;
    // A failed sweep has been reported, and the next one takes up its work.
    this.#sweeper = setInterval(() => void this.#sweep().catch(() => {}), SWEEP_EVERY_MS).unref();
  }

  async get(key: string): Promise<string | undefined> {
    checkKeys([key]);
    return this.#read((now) => this.#tables.get(key, now)?.value);
  }

  async getMany(keys: readonly string[]): Promise<(string | undefined)[]> {
    checkKeys(keys);
    return this.#read((now) => keys.map((key) => this.#tables.get(key, now)?.value));
  }

  async commit(change: Change): Promise<boolean> {
    keysOfChange(change);
    const { expect = [], remove = [] } = change;
    const put = (change.put ?? []).map((entry) => ({ ...entry, ttlMs: lifetime(entry.ttlMs) }));
    return this.#write((now) => {
      if (expect.some(({ key, value }) => this.#tables.get(key, now)?.value !== value)) return false;
      for (const { key, value, ttlMs } of put)
        this.#tables.put(key, { value, expiresAt: expiry(now, ttlMs) });
      for (const key of remove) this.#tables.remove(key);
      return true;
    });
  }

  async claim(claim: Claim): Promise<'claimed' | 'taken' | 'not_held'> {
    keysOfClaim(claim);
    const { value, held, allOrNone } = claim;
    const wanted = claim.keys.map(({ key, ttlMs }) => ({ key, ttlMs: lifetime(ttlMs) }));
    return this.#write((now) => {
      const holder = (key: string): string | undefined => this.#tables.get(key, now)?.value;
      if (held !== undefined && holder(held) !== value) return 'not_held';
      const taken = wanted.findIndex(({ key }) => (holder(key) ?? value) !== value);
      if (taken >= 0 && allOrNone) return 'taken';
      for (const { key, ttlMs } of taken < 0 ? wanted : wanted.slice(0, taken)) {
        if (holder(key) === undefined) this.#tables.put(key, { value, expiresAt: expiry(now, ttlMs) });
      }
      return taken < 0 ? 'claimed' : 'taken';
    });
  }

  async increment(key: string, by: number, ttlMs?: number): Promise<number> {
    checkKeys([key]);
    checkStep(by);
    const ttl = lifetime(ttlMs);
    return this.#write((now) => {
      const row = this.#tables.get(key, now) ?? { value: '0', expiresAt: expiry(now, ttl) };
      if (!/^-?\d+$/.test(row.value)) throw new Error('value is not an integer');
      const sum = Number(row.value) + by;
      this.#tables.put(key, { ...row, value: String(sum) });
      return sum;
    });
  }

  /** Reads by pages: a snapshot held while the caller works would keep the file from reusing its space. */
  async *scan(prefix: string): AsyncIterable<Entry> {
    let after: string | undefined;
    do {
      const { rows, now } = this.#read((now) => ({
        rows: this.#tables.page(prefix, after, PAGE),
        now,
      }));
      for (const { key, value, expiresAt } of rows.filter((row) => isLive(row, now))) {
        yield expiresAt === 0 ? { key, value } : { key, value, ttlMs: expiresAt - now };
      }
      after = rows[PAGE - 1]?.key;
      if (after !== undefined) await new Promise(setImmediate);
    } while (after !== undefined);
  }

  async time(): Promise<number> {
    return this.#read((now) => now);
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    clearInterval(this.#sweeper);
    await this.#root.close();
  }

  async #sweep(): Promise<void> {
    while (!this.#closed && this.#read((now) => this.#tables.due(now, 1).length > 0)) {
      await this.#write((now) => this.#tables.due(now, PAGE).forEach((key) => this.#tables.remove(key)));
    }
  }

  /** A read takes no lock and waits for nothing, so it needs no deadline. */
  #read<T>(look: (now: number) => T): T {
    try {
      this.#checkOpen();
      // The library keeps its snapshot for a while, and another process may have written since.
      this.#root.resetReadTxn();
      return look(this.#now());
    } catch (error) {
      throw unavailable(error, this.#options.onFailure);
    }
  }

  /** A child transaction is undone if `change` throws, without harm to those that share its commit. */
  #write<T>(change: (now: number) => T): Promise<T> {
    const { timeoutMs = DEFAULT_TIMEOUT_MS, onFailure } = this.#options;
    return withinDeadline(timeoutMs, onFailure, async () => {
      this.#checkOpen();
      try {
        return await this.#root.childTransaction(() => change(this.#now()));
      } catch (error) {
        // The reason for a failed commit is a second rejection, which would end the process if nobody took it.
        await (error as { commitError?: Promise<never> }).commitError;
        throw error;
      }
    });
  }

  #checkOpen(): void {
    if (this.#closed) throw new Error('the store is closed');
  }
}
