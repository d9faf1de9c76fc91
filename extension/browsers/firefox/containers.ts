/** A container has its own cookies, storage, caches, connections and TLS sessions. None is used twice. */
import browser from 'webextension-polyfill';
import { Shelf } from '../../background/storage.ts';

/** The containers that the extension made, as opposed to the reader. */
const made = new Shelf<true>('containers');

export async function createContainer(name: string): Promise<string> {
  const details = { name, color: 'green', icon: 'fingerprint' };
  const { cookieStoreId } = await browser.contextualIdentities.create(details);
  await made.set(cookieStoreId, true);
  return cookieStoreId;
}

/** Firefox erases what the container held. */
export async function removeContainer(id: string): Promise<void> {
  // The reader may have removed it already.
  await browser.contextualIdentities.remove(id).catch(() => undefined);
  await made.set(id, undefined);
}

export function containersMade(): Promise<string[]> {
  return made.keys();
}

/** A container stays while it has a tab, since the reader may have followed a link out of the site. */
export async function removeIfEmpty(id: string): Promise<void> {
  const tabs = await browser.tabs.query({});
  if (!tabs.some((tab) => tab.cookieStoreId === id)) await removeContainer(id);
}
