/** Firefox gives each identity a container, and leaves the reader's own cookies and storage alone. */
import browser from 'webextension-polyfill';
import { covers } from '../../background/scope.ts';
import { calledScope, type Service } from '../../background/service.ts';
import type { Services } from '../../background/services.ts';
import type { Adapter } from '../adapter.ts';
import { ANSWER_HEADERS, channelHeaders, confinement, evenHeaders } from '../headers.ts';
import { setSessionCookie } from '../session-cookie.ts';
import { ContainerChannels } from './channels.ts';
import { containersMade, createContainer, removeIfEmpty } from './containers.ts';
import { changeHeaders, decide, socksRoute } from './requests.ts';

const EVERYWHERE = { urls: ['<all_urls>'] };

interface Request {
  readonly url: string;
  readonly cookieStoreId?: string | undefined;
}

export function createFirefoxAdapter(services: Services): Adapter {
  const channels = new ContainerChannels();
  /** The container that was made last for each service, which may not be part of an identity yet. */
  const furnished = new Map<string, string>();
  const usernames = new Map<string, string>();
  const isOwn = ({ cookieStoreId = '' }: Request): boolean => channels.servers.has(cookieStoreId);

  function proxyFor({ url, cookieStoreId = '' }: Request): unknown {
    const routed = (service: Service): boolean =>
      channels.servers.get(cookieStoreId) === service.server ||
      service.identity?.container === cookieStoreId ||
      covers(calledScope(service), url);
    const socks = services.all().find((service) => service.preferences.socks && routed(service))
      ?.preferences.socks;
    if (!socks) return undefined;
    // A container's own number counts up, and would tell the proxy which sessions are one reader's.
    if (!usernames.has(cookieStoreId)) usernames.set(cookieStoreId, crypto.randomUUID());
    return socksRoute(socks, usernames.get(cookieStoreId)!);
  }

  async function sweep(): Promise<void> {
    await channels.closeOrphans();
    const inUse = [...channels.servers.keys(), ...furnished.values()];
    inUse.push(...services.all().map(({ identity }) => identity?.container ?? ''));
    for (const id of await containersMade()) if (!inUse.includes(id)) await removeIfEmpty(id);
  }

  return {
    name: 'firefox',
    channels,
    // The listeners below read the services as they are, so only the clearing up is left to do.
    enforce: async () => void navigator.locks.request('containers', sweep).catch(console.error),
    check: async () => {},
    checkProxy: async () => {},
    sharedCookies: async () => undefined,

    listen(loaded, started) {
      // oxlint-disable-next-line typescript/no-misused-promises -- Firefox waits for it; the types lag.
      browser.proxy.onRequest.addListener((request) => loaded.then(() => proxyFor(request)), EVERYWHERE);
      browser.webRequest.onBeforeRequest.addListener(
        async (request): Promise<browser.WebRequest.BlockingResponse> => {
          if (isOwn(request)) return {};
          await loaded;
          const service = services.covering(request.url);
          if (service === undefined) return {};
          await started;
          return decide(service, request);
        },
        EVERYWHERE,
        ['blocking'],
      );
      browser.webRequest.onBeforeSendHeaders.addListener(
        (request) => {
          const changes = isOwn(request) ? channelHeaders() : services.covering(request.url) && evenHeaders();
          return changes ? { requestHeaders: changeHeaders(request.requestHeaders, changes) } : {};
        },
        EVERYWHERE,
        ['blocking', 'requestHeaders'],
      );
      browser.webRequest.onHeadersReceived.addListener(
        (answer) => {
          const service = services.covering(answer.url);
          if (service === undefined) return {};
          // Back would bring a page to life again, with all that it remembers, after its identity has ended.
          const changes = {
            ...ANSWER_HEADERS,
            ...(answer.type === 'main_frame' && { 'cache-control': 'no-store' }),
          };
          const responseHeaders = changeHeaders(answer.responseHeaders, changes);
          // The container already keeps third parties from linking, but their requests would miss the proxy.
          if (service.preferences.socks) {
            responseHeaders.push({ name: 'content-security-policy', value: confinement(service.scope) });
          }
          return { responseHeaders };
        },
        EVERYWHERE,
        ['blocking', 'responseHeaders'],
      );
    },

    furnish: ({ server, subscription }) =>
      navigator.locks.request('containers', async () => {
        const container = await createContainer(subscription.name);
        furnished.set(server, container);
        return container;
      }),

    async setCookie({ scope, identity }, secret) {
      const storeId = identity?.container;
      await Promise.all(
        scope.map((zone) => setSessionCookie(zone, secret, { secure: zone.protocol === 'https:', storeId })),
      );
    },

    isClean: async (tab, identity) => tab.cookieStoreId === identity.container,
    erase: async ({ server }) => void furnished.delete(server),
  };
}
