/// <reference types="vite/client" />
/** The background's entry. A browser wakes it only for listeners that are added before anything is awaited. */
import browser from 'webextension-polyfill';
import { PAGES } from '../addresses.ts';
import { createChromiumAdapter } from '../browsers/chromium/adapter.ts';
import { createFirefoxAdapter } from '../browsers/firefox/adapter.ts';
import { Background } from './background.ts';
import { listenOnGrantedHosts } from './granted-hosts.ts';
import { createHandlers } from './handlers.ts';
import { refusePrivateWindow, route } from './router.ts';
import { notePage } from './traffic.ts';
import { MAINTENANCE } from './wakefulness.ts';

function run(): void {
  const background = new Background(
    import.meta.env.MODE === 'firefox' ? createFirefoxAdapter : createChromiumAdapter,
  );
  const { agent, services, identities, entrance, started } = background;
  const handlers = createHandlers(background);
  const react = (work: () => unknown = () => {}): void => {
    started
      .then(work)
      .catch(console.error)
      .finally(() => background.reviewSoon());
  };

  route(() => background.catchUp().then(() => handlers));
  browser.runtime.onInstalled.addListener(({ reason }) => {
    if (reason === 'install')
      react(() => browser.tabs.create({ url: browser.runtime.getURL(PAGES.welcome) }));
  });
  browser.runtime.onStartup.addListener(() => react(() => agent.maintain()));
  browser.alarms.onAlarm.addListener(({ name }) => react(() => name === MAINTENANCE && agent.maintain()));
  browser.permissions.onAdded.addListener(() => react());
  browser.permissions.onRemoved.addListener(() => react());

  browser.tabs.onRemoved.addListener((tabId) => react(() => entrance.settle(tabId)));
  browser.tabs.onUpdated.addListener((tabId, { status, url }, tab) => {
    if (status === undefined && url === undefined) return;
    react(
      () =>
        services.covering(url ?? (status === 'complete' ? tab.url : undefined)) && entrance.arrived(tabId),
    );
  });
  browser.tabs.onActivated.addListener(({ tabId }) => {
    for (const { identity } of services.all())
      if (identity?.tabs.includes(tabId)) identity.usedAt = Date.now();
  });
  listenOnGrantedHosts(
    browser.webRequest.onResponseStarted,
    (answer) =>
      react(() => {
        const service = services.covering(answer.url);
        return service && notePage(service, answer, identities, entrance);
      }),
    { urls: ['<all_urls>'], types: ['main_frame'] },
    ['responseHeaders'],
  );
}

// Chromium starts a second background for private windows. It shares the storage, and must leave it alone.
if (browser.extension.inIncognitoContext) route(refusePrivateWindow);
else run();
