/** What the background tells pages. Times are unix milliseconds on this device's clock. No view holds a secret. */

export type ProblemCode =
  // Subscribing
  | 'bad_address'
  | 'not_a_service'
  | 'bad_code'
  | 'already_registered'
  | 'hosts_taken' // Another subscription already covers one of the service's hosts.
  // Reading
  | 'not_subscribed'
  | 'needs_permission' // Ask for `ServiceView.patterns` from a click.
  | 'unreachable'
  | 'seat_taken' // Another device holds this credential's session.
  | 'subscription_ended'
  | 'not_started'
  | 'revoked'
  | 'clock_wrong' // `enter` with `accept: 'clock'` goes on.
  | 'ordinary_cookies' // The reader has cookies of their own for the site. `accept: 'cookies'` sets them aside.
  | 'untrusted' // Copies of the descriptor differ: the service may be telling readers apart.
  | 'gateway_refuses'
  | 'no_wasm'
  | 'private_window'
  | 'proxy_unavailable' // Another extension or a policy controls the proxy settings.
  // Settings and backups
  | 'bad_setting'
  | 'wrong_passphrase'
  | 'damaged_backup'
  | 'no_spare_seat'
  | 'unexpected';

export interface Problem {
  readonly code: ProblemCode;
  /** The cause, in English. It may quote a server, so show it as text. */
  readonly detail: string;
}

export type IdentityPolicy =
  | { readonly change: 'manual' }
  | { readonly change: 'idle'; readonly minutes: number }
  /** Each page that is opened: an article, or a song. */
  | { readonly change: 'page' };

export interface Settings {
  readonly identity: IdentityPolicy;
  /** Addresses of independent copies of the descriptor. */
  readonly mirrors: readonly string[];
  /** A SOCKS 5 proxy for all of the service's hosts. */
  readonly socks: { readonly host: string; readonly port: number } | null;
}

export type SessionView =
  | { readonly state: 'none' }
  | { readonly state: 'starting' }
  /** Every seat has been used in this epoch. The login goes ahead by itself at `until`. */
  | { readonly state: 'waiting'; readonly until: number }
  /** Everything that was read since `since` can be linked together, and to nothing else. */
  | { readonly state: 'active'; readonly since: number; readonly pages: number }
  | { readonly state: 'stopped'; readonly problem: Problem };

export interface SiteView {
  readonly name: string;
  readonly origin: string;
}

/** What a service says about itself, before or after subscribing. */
export interface Offer {
  /** The server's origin, which names the service in every message. */
  readonly server: string;
  readonly name: string;
  readonly contact?: string;
  readonly sites: readonly SiteView[];
  /** The host permissions that the service needs. */
  readonly patterns: string[];
}

export interface ServiceView extends Offer {
  readonly permitted: boolean;
  /** Of the current key, in groups, to compare with other readers. */
  readonly fingerprint: string;
  /** When the last credential held runs out. */
  readonly endsAt: number;
  /** How many of the subscription's seats this device uses, and how many there are. */
  readonly seats: { readonly mine: number; readonly total: number };
  readonly settings: Settings;
  readonly session: SessionView;
}

export interface Overview {
  /** Only Firefox gives each session its own SOCKS username, and so its own Tor circuit. */
  readonly browser: 'chrome' | 'firefox';
  readonly services: readonly ServiceView[];
}

export type TabView =
  | { readonly kind: 'other' }
  | { readonly kind: 'private_window' }
  /** A site of the service, or its hold page. `anonymous` is true while the tab is in the live session. */
  | { readonly kind: 'service'; readonly service: ServiceView; readonly anonymous: boolean }
  /** The original of a site that the service proxies; `address` is this page through the gateway. */
  | { readonly kind: 'original'; readonly service: ServiceView; readonly address: string }
  /** A site that asks for Anon-Pass, of a service that the reader has not subscribed to. */
  | { readonly kind: 'unsubscribed'; readonly server: string };

export interface HoldView {
  readonly service: ServiceView;
  /** The page belonged to an earlier identity. Send `enter` only when the reader asks to go on. */
  readonly parked: boolean;
}
