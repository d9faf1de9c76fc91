/** Opens what a configuration names. */
import { join } from 'node:path';
import type { Store } from '../../protocol/store.ts';
import type { ServerSettings } from '../../server/settings.ts';
import { EXIT, Failure } from '../failure.ts';
import type { FailureListener } from '../stores/rules.ts';
import type { Config, StoreSettings } from './config.ts';
import { loadConfig } from './load.ts';

/** What the server's plugins and commands take. */
export interface Service {
  readonly store: Store;
  readonly masterSecret: Uint8Array;
  readonly settings: ServerSettings;
}

export async function openStore(
  folder: string,
  settings: StoreSettings,
  onFailure?: FailureListener,
): Promise<Store> {
  const options = { ...settings, timeoutMs: settings.timeoutSeconds * 1000, onFailure };
  if (settings.redis !== undefined)
    return (await import('../stores/redis.ts')).openRedisStore(settings.redis, options);
  return (await import('../stores/embedded.ts')).openEmbeddedStore(join(folder, 'store'), options);
}

export function serverOf({ server, keys }: Config): Omit<Service, 'store'> {
  if (server === undefined || keys.master === undefined) {
    throw new Failure('This deployment has no "server" section.', EXIT.usage);
  }
  return { settings: server, masterSecret: Buffer.from(keys.master, 'base64') };
}

/** Runs a command's `work` on the server in `folder`, whether or not that is serving, and closes the store. */
export async function withService<T>(folder: string, work: (service: Service) => Promise<T>): Promise<T> {
  const { config } = loadConfig(folder, 'command');
  const server = serverOf(config);
  let lastFailure: string | undefined;
  const store = await openStore(folder, config.store, (reason) => (lastFailure = reason));
  try {
    return await work({ ...server, store });
  } catch (error) {
    if (lastFailure !== undefined) console.error(`anonpass: The store failed: ${lastFailure}`);
    throw error;
  } finally {
    await store.close();
  }
}
