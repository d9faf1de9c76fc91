import type { Registry } from 'prom-client';
import type { Gateway } from '../protocol/descriptor.ts';
import type { Store } from '../protocol/store.ts';
import type { ServerSettingsInput } from './settings.ts';

/** Unix milliseconds. */
export type Clock = () => number;

/** What every part of a service shares: its replicas, its admin API and its commands. */
export interface ServiceOptions {
  /** The caller opens it, and closes it after the plugins. */
  readonly store: Store;
  /** At least 32 random bytes. It seals the keys in the store and keys the hashes of codes. */
  readonly masterSecret: Uint8Array;
  readonly settings: ServerSettingsInput;
  readonly clock?: Clock | undefined;
}

export interface ServerOptions extends ServiceOptions {
  /** The descriptor's `gateways`. Replicas must be given the same. */
  readonly gateways: readonly Gateway[];
  readonly registry?: Registry | undefined;
}

export interface MonitoringOptions {
  readonly store: Pick<Store, 'time'>;
  /** The registry that the server and the gateway of this process were given. */
  readonly registry: Registry;
  /** At least 16 characters. */
  readonly token: string;
  /** Readiness fails while this is false, such as during a drain. */
  readonly isReady?: (() => boolean) | undefined;
}

export interface AdminOptions extends ServiceOptions, Omit<MonitoringOptions, 'store'> {}
