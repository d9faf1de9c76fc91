/** The Anon-Pass server, as Fastify plugins. */
export { anonpassAdmin } from './admin/plugin.ts';
export { anonpassMonitoring } from './monitoring/plugin.ts';
export type { AdminOptions, MonitoringOptions, ServerOptions, ServiceOptions } from './options.ts';
export { anonpassServer } from './plugin.ts';
export { openRevocations, type Revocations } from './revocation/revocations.ts';
export { ServerSettings, type ServerSettingsInput } from './settings.ts';
export type { Subscription } from './subscriptions/subscription.ts';
export { openSubscriptions, type Subscriptions } from './subscriptions/subscriptions.ts';
export { anonpassGate, type GateOptions } from './turnstile/gate.ts';
