import type { Gateway } from '../protocol/descriptor.ts';
import type { GatewaySettings } from './settings.ts';
import { SiteDirectory } from './sites/index.ts';

/** This gateway's entry in the `gateways` of the server's descriptor. */
export function describeGateway({ origin, sites, ownSites }: GatewaySettings): Gateway {
  const all = [...sites, ...ownSites];
  const described = [
    ...new SiteDirectory(origin, sites).describe(),
    ...ownSites.map((site) => ({ name: site.name, origin: site.origin })),
  ];
  return {
    origin,
    sites: described.map((site, i) => {
      const prices = all[i]!.prices.map(({ parameters, ...price }) =>
        parameters.length > 0 ? { ...price, parameters } : price,
      );
      return prices.length > 0 ? { ...site, prices } : site;
    }),
  };
}
