/** Starts the sample sites on loopback, and gives the gateway's settings for them. */
import { randomUUID } from 'node:crypto';
import type { FastifyInstance } from 'fastify';
import type { GatewaySettingsInput } from '../../gateway/settings.ts';
import type { DemoFlags } from './flags.ts';
import { musicSettings, musicSite } from './music/site.ts';
import { LANTERN, LANTERN_KEY_HEADER, lanternSite } from './news/lantern.ts';
import { LEDGER, ledgerSite } from './news/ledger.ts';
import { LANTERN_LONG_READ } from './news/stories.ts';

type SiteSettings = NonNullable<GatewaySettingsInput['sites']>[number];

export interface SampleSites {
  readonly settings: SiteSettings[];
  /** A protected page of the site whose label is `news`. */
  readonly articlePath: string;
  readonly paidPath: string | undefined;
  close(): Promise<void>;
}

export async function startSampleSites({ upstream, credits }: DemoFlags): Promise<SampleSites> {
  const apps: FastifyInstance[] = [];
  const listen = (app: FastifyInstance): Promise<string> => {
    apps.push(app);
    return app.listen({ host: '127.0.0.1', port: 0 });
  };

  const paidPath = upstream ? '/paid' : `/articles/${LANTERN_LONG_READ.slug}`;
  const sales =
    credits === undefined
      ? {}
      : { prices: [{ path: paidPath, credits: 1 }], articleAssets: ['/style.css', '/pictures/*'] };
  const partnerKey = randomUUID();
  const news: SiteSettings = upstream
    ? { name: upstream.host, label: 'news', url: upstream.href }
    : {
        name: LANTERN.title,
        label: 'news',
        url: await listen(lanternSite(partnerKey)),
        signIn: { by: 'header', name: LANTERN_KEY_HEADER, value: partnerKey },
      };

  const accounts = ['library-1', 'library-2'].map((username) => ({ username, password: randomUUID() }));
  const ledger: SiteSettings = {
    name: LEDGER.title,
    label: 'ledger',
    url: await listen(ledgerSite(accounts)),
    signIn: { by: 'accounts', form: { url: '/sign-in' }, accounts },
    blockedPaths: ['/sign-out'],
  };

  return {
    settings: [{ ...news, ...sales }, ledger, musicSettings(await listen(musicSite()))],
    articlePath: upstream ? '/' : `/articles/${LANTERN.stories[0]!.slug}`,
    paidPath: credits === undefined ? undefined : paidPath,
    async close() {
      await Promise.all(apps.map((app) => app.close()));
    },
  };
}
