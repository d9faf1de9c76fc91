import type { Gateway } from '../protocol/descriptor.ts';
import type { GatewaySettings } from './settings.ts';
import { SiteDirectory } from './sites/index.ts';

/** This gateway's entry in the `gateways` of the server's descriptor. */
export function describeGateway({ origin, sites, ownSites }: GatewaySettings): Gateway {
  const own = ownSites.map((site) => ({ name: site.name, origin: site.origin }));
  return { origin, sites: [...new SiteDirectory(origin, sites).describe(), ...own] };
}
