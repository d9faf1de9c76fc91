/// <reference types="chrome" />
/** Chromium has no containers, so an identity uses the profile itself and is erased from it. */
import { listenOnGrantedHosts } from '../../background/granted-hosts.ts';
import { Refusal } from '../../background/refusal.ts';
import type { Service } from '../../background/service.ts';
import type { Services } from '../../background/services.ts';
import { Shelf } from '../../background/storage.ts';
import { allTabs } from '../../background/tabs.ts';
import type { Adapter } from '../adapter.ts';
import { setSessionCookie } from '../session-cookie.ts';
import { offscreenChannels } from './channels.ts';
import { hasOrdinaryCookies, hiddenCookies, putCookiesBack, setCookiesAside } from './cookies.ts';
import { checkProxy, proxyScript, setProxyScript } from './proxy.ts';
import { admissionRules, lastingRules, replaceRules } from './rules.ts';
import { forgetOrigins, noteOrigin, wipe } from './traces.ts';

/** Tabs whose history has pages of an earlier identity. Chromium never gives a tab's id to another. */
const usedTabs = new Shelf<number[]>('tabs');

const applied = new Map<string, string | undefined>();

async function apply<Value>(name: string, value: Value, set: (value: Value) => Promise<void>): Promise<void> {
  const text = JSON.stringify(value);
  if (applied.has(name) && applied.get(name) === text) return;
  await set(value);
  applied.set(name, text);
}

async function enforce(services: readonly Service[]): Promise<void> {
  await navigator.locks.request('rules', async () => {
    await apply('proxy', proxyScript(services), setProxyScript);
    await apply('admission', services.flatMap(admissionRules), (rules) => replaceRules('Session', rules));
    await apply('lasting', lastingRules(services), (rules) => replaceRules('Dynamic', rules));
  });
}

export function createChromiumAdapter(services: Services): Adapter {
  async function checkRoute(service: Service | undefined): Promise<void> {
    if (service?.preferences.socks) await checkProxy(service);
  }

  return {
    name: 'chrome',
    channels: offscreenChannels(async (server) => {
      await enforce(services.all());
      await checkRoute(services.find(server));
    }),
    enforce,
    checkProxy,
    sharedCookies: ({ scope }) => hiddenCookies(scope),

    listen(loaded) {
      listenOnGrantedHosts(
        chrome.webRequest.onSendHeaders,
        ({ url }) => {
          loaded
            .then(() => services.covering(url))
            .then((service) => service && noteOrigin(service, url))
            .catch(console.error);
        },
        { urls: ['<all_urls>'] },
      );
    },

    async check(service) {
      await checkRoute(service);
      if (service.identity !== undefined || service.preferences.cookiesAccepted) return;
      if (await hasOrdinaryCookies(service.scope)) {
        throw new Refusal('ordinary_cookies', 'This browser holds cookies of your own for this site.');
      }
    },

    async furnish(service) {
      await setCookiesAside(service);
      // Once more, because a closing page's last writes can land after the first time.
      await wipe(service);
      await forgetOrigins(service);
      return undefined;
    },

    async setCookie({ scope }, secret) {
      // The agent takes plain HTTP only on this computer, where Chromium sends secure cookies too.
      await Promise.all(scope.map((zone) => setSessionCookie(zone, secret, { secure: true })));
    },

    async isClean(tab, identity, restored) {
      if (identity.tabs.includes(tab.id)) return true;
      return !restored && !(await usedTabs.get('used'))?.includes(tab.id);
    },

    async erase(service, identity) {
      const open = (await allTabs()).map((tab) => tab.id);
      await usedTabs.update('used', (ids = []) =>
        [...ids, ...identity.tabs].filter((id) => open.includes(id)),
      );
      await wipe(service);
      await putCookiesBack(service);
    },
  };
}
