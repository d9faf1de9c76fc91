/** A site of either kind, as the code that admits requests sees it. */
import type { OwnSite, ProxiedSite } from '../site-settings.ts';
import { SiteRules } from '../sites/index.ts';

export interface Site extends ProxiedSite {
  /** Names the site in the store. */
  readonly id: string;
  /** Present for a publisher's own site. */
  readonly own?: Pick<OwnSite, 'origin' | 'upstream' | 'ownLogin'>;
}

/** A reader who could reach the pool's sign-in form could swap the account for another. */
function blockedPathsOf({ blockedPaths, signIn, url }: ProxiedSite): string[] {
  if (signIn.by !== 'accounts' || signIn.form === undefined) return blockedPaths;
  const { pathname, search } = new URL(signIn.form.url, url);
  return pathname + search === '/' ? blockedPaths : [...blockedPaths, pathname + search];
}

export function proxiedSite(site: ProxiedSite): Site {
  const { protocol, host } = new URL(site.url);
  return { ...site, id: site.label ?? protocol + host, blockedPaths: blockedPathsOf(site) };
}

export function ownSite({ origin, upstream, ownLogin, ...rest }: OwnSite): Site {
  return {
    ...proxiedSite({ ...SiteRules.parse({ name: rest.name, url: origin }), ...rest }),
    publicPaths: ownLogin ? [...rest.publicPaths, ownLogin.path] : rest.publicPaths,
    own: { origin, upstream, ownLogin },
  };
}
