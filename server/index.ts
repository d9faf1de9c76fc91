/** `anonpass/server`: the server and its admin API, as Fastify plugins. */
export { anonpassAdmin } from './admin/plugin.ts';
export type { AdminOptions, ServerOptions, ServiceOptions } from './options.ts';
export { anonpassServer } from './plugin.ts';
export type { ServerSettingsInput } from './settings.ts';
export type { Subscription } from './subscriptions/subscription.ts';
export { openSubscriptions, type Subscriptions } from './subscriptions/subscriptions.ts';
