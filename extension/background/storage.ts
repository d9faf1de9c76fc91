/** Everything durable is in `storage.local`, which no web page can read: the extension has no content script. */
import browser from 'webextension-polyfill';
import type { AgentStorage } from '../agent/platform.ts';

const { local } = browser.storage;

/** The values under one prefix. The prefix names the format's version. */
export class Shelf<Value> {
  readonly #prefix: string;

  constructor(name: string) {
    this.#prefix = `v1/${name}/`;
  }

  async get(key: string): Promise<Value | undefined> {
    const name = this.#prefix + key;
    return (await local.get(name))[name] as Value | undefined;
  }

  async keys(): Promise<string[]> {
    return Object.keys(await local.get(null))
      .filter((name) => name.startsWith(this.#prefix))
      .map((name) => name.slice(this.#prefix.length));
  }

  async update(key: string, change: (value: Value | undefined) => Value | undefined): Promise<void> {
    const name = this.#prefix + key;
    await navigator.locks.request(name, async () => {
      const value = change(await this.get(key));
      await (value === undefined ? local.remove(name) : local.set({ [name]: value }));
    });
  }

  set(key: string, value: Value | undefined): Promise<void> {
    return this.update(key, () => value);
  }
}

export const agentStorage: AgentStorage = new Shelf<string>('agent');
