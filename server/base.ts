import * as z from 'zod';
import type { Store } from '../protocol/store.ts';
import type { Clock, ServiceOptions } from './options.ts';
import { ServerSettings } from './settings.ts';
import { openVault, type Vault } from './vault.ts';

/** A service's options, checked. Everything that reads or writes its state starts from this. */
export interface Base {
  readonly store: Store;
  readonly vault: Vault;
  readonly settings: ServerSettings;
  readonly clock: Clock;
}

export async function openBase({
  store,
  masterSecret,
  settings,
  clock = Date.now,
}: ServiceOptions): Promise<Base> {
  const checked = ServerSettings.safeParse(settings);
  if (!checked.success)
    throw new TypeError(`The server's settings are invalid.\n${z.prettifyError(checked.error)}`);
  return { store, clock, settings: checked.data, vault: await openVault(store, masterSecret) };
}
