/** The toolbar button of each tab that shows a service's site. */
import browser from 'webextension-polyfill';
import { describeSession, isAnonymous } from './describe.ts';
import type { Service } from './service.ts';
import type { Services } from './services.ts';
import { allTabs } from './tabs.ts';

const BADGES = {
  anonymous: { color: '#17663f', text: 'badgeAnonymous', title: 'titleAnonymous' },
  paused: { color: '#55595f', text: 'badgePaused', title: 'titlePaused' },
  stopped: { color: '#b3261e', text: 'badgeStopped', title: 'titleStopped' },
} as const;

function stateOf(service: Service, tabId: number): keyof typeof BADGES {
  if (isAnonymous(service, tabId)) return 'anonymous';
  return describeSession(service).state === 'stopped' ? 'stopped' : 'paused';
}

/** The browser takes a tab's badge away when the tab loads another page. */
export async function paintBadges(services: Services): Promise<void> {
  for (const { id: tabId, url } of await allTabs()) {
    const service = services.covering(url);
    if (service === undefined) continue;
    const { color, text, title } = BADGES[stateOf(service, tabId)];
    // The tab may have closed by now.
    await Promise.allSettled([
      browser.action.setBadgeBackgroundColor({ tabId, color }),
      browser.action.setBadgeText({ tabId, text: browser.i18n.getMessage(text) }),
      browser.action.setTitle({ tabId, title: browser.i18n.getMessage(title) }),
    ]);
  }
}
