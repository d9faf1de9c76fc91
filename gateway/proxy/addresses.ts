/** Where the gateway may connect. The check is on the address that is dialled, so a name cannot change after it. */
import { lookup } from 'node:dns/promises';
import type { LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { isUnderLocalhost } from '../../protocol/loopback.ts';
import type { Resolver } from '../options.ts';

export class PrivateAddressError extends Error {
  override readonly name = 'PrivateAddressError';
}

export const systemResolver: Resolver = async (hostname) =>
  isUnderLocalhost(hostname) ? [{ address: '127.0.0.1', family: 4 }] : lookup(hostname, { all: true });

const GLOBAL_IPV6 = ipaddr.parseCIDR('2000::/3');

export function isPublicAddress(text: string): boolean {
  if (!ipaddr.isValid(text)) return false;
  const address = ipaddr.process(text);
  return address.range() === 'unicast' && (address.kind() === 'ipv4' || address.match(GLOBAL_IPV6));
}

export function publicOnly(resolve: Resolver): Resolver {
  return async (hostname) => {
    const addresses = await resolve(hostname);
    if (addresses.every(({ address }) => isPublicAddress(address))) return addresses;
    throw new PrivateAddressError('The name resolves to a private address.');
  };
}

export function asLookup(resolve: Resolver): LookupFunction {
  return (hostname, options, done) => {
    resolve(hostname).then(
      (addresses) => {
        const [first] = addresses;
        if (first === undefined) done(new Error('The name has no address.'), []);
        else if (options.all) done(null, addresses);
        else done(null, first.address, first.family);
      },
      (error: Error) => done(error, []),
    );
  };
}
