/** Decides which requests share an identity: all of a service's, or only those for one address. */
import type { Client } from './client.ts';
import { Identity } from './identity.ts';
import type { Route } from './routes.ts';

export type IdentityMode = 'each' | 'shared';

/** How long a shared identity outlives its last request, so that it spans the pause between two songs. */
const IDLE_MS = 60_000;

interface Entry {
  readonly identity: Identity;
  users: number;
  idle?: NodeJS.Timeout;
}

export class Identities {
  readonly #client: Client;
  readonly #mode: IdentityMode;
  readonly #entries = new Map<string, Entry>();
  /** Identities that are being ended. */
  #ending: Promise<unknown> = Promise.resolve();

  constructor(client: Client, mode: IdentityMode) {
    this.#client = client;
    this.#mode = mode;
  }

  async use<T>({ server, url }: Route, work: (identity: Identity) => Promise<T>): Promise<T> {
    const name = this.#mode === 'shared' ? server : url.origin + url.pathname + url.search;
    const entry = this.#entries.get(name) ?? { identity: new Identity(this.#client, server), users: 0 };
    this.#entries.set(name, entry);
    clearTimeout(entry.idle);
    entry.users++;
    try {
      // An old session ends before a new one starts (client rule 9), unless a stream is still playing on it.
      await this.#end((other) => other.users === 0 && other.identity.server === server);
      return await work(entry.identity);
    } finally {
      if (--entry.users === 0) this.#onIdle(entry);
    }
  }

  close(): Promise<unknown> {
    return this.#end(() => true);
  }

  #onIdle(entry: Entry): void {
    // The sooner its re-ups stop, the sooner its seat is free for the song after next.
    if (this.#mode === 'each') void entry.identity.rest();
    entry.idle = setTimeout(() => void this.#end((other) => other === entry), IDLE_MS).unref();
  }

  #end(chosen: (entry: Entry) => boolean): Promise<unknown> {
    const ended = [...this.#entries].filter(([, entry]) => chosen(entry));
    for (const [name, { idle }] of ended) {
      this.#entries.delete(name);
      clearTimeout(idle);
    }
    const work = [this.#ending, ...ended.map(([, { identity }]) => identity.end())];
    return (this.#ending = Promise.allSettled(work).then(() => undefined));
  }
}
