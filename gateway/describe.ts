import type { Gateway } from '../protocol/descriptor.ts';
import type { GatewaySettings } from './settings.ts';

/** This gateway's entry in the `gateways` of the server's descriptor. */
export function describeGateway(settings: GatewaySettings): Gateway {
  const { protocol, host } = new URL(settings.origin);
  const sites = settings.sites.map(({ name, label }) => ({ name, origin: `${protocol}//${label}.${host}` }));
  return { origin: settings.origin, sites };
}
