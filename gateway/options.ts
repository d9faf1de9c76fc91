import type { LookupAddress } from 'node:dns';
import type { Registry } from 'prom-client';
import type { Store } from '../protocol/store.ts';
import type { GatewaySettings } from './settings.ts';

export type GatewayStore = Pick<Store, 'get' | 'getMany' | 'commit' | 'increment' | 'scan' | 'time'>;

/** Every address of a host name. */
export type Resolver = (hostname: string) => Promise<LookupAddress[]>;

export interface GatewayOptions {
  /** The result of `GatewaySettings.parse`. */
  readonly settings: GatewaySettings;
  /** Shared by all the processes of one gateway. The caller closes it. */
  readonly store: GatewayStore;
  /** Unix milliseconds. The default is `Date.now`. */
  readonly now?: () => number;
  /** Receives the gateway's metrics, whose names start with `anonpass_gateway_`. */
  readonly registry?: Registry;
  /** Gives the JSON of the server's descriptor. The default fetches it from `settings.server`. */
  readonly descriptor?: () => Promise<unknown>;
  /** The default is the system's resolver, with `*.localhost` on loopback. */
  readonly resolve?: Resolver;
}
