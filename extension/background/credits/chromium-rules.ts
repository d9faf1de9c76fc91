/// <reference types="chrome" />
/** What holding.ts asks for, as conditions of Chromium's request rules. */
import type { Service } from '../service.ts';
import { pricedPrefixes, sellingHosts } from './holding.ts';

type Condition = chrome.declarativeNetRequest.RuleCondition;

/** Navigations that may be to a priced page. Each expression matches the whole address, for the redirect. */
export function pricedPages(service: Service): Condition[] {
  const requestDomains = sellingHosts(service);
  return pricedPrefixes(service).map((prefix) => ({
    requestDomains,
    regexFilter: `^[^/]*//[^/]*${prefix}.*`,
    isUrlFilterCaseSensitive: false,
    resourceTypes: ['main_frame'],
    requestMethods: ['get'],
  }));
}

/** Chromium matches an address together with its fragment. */
export function passedPages({ identity }: Service): Condition[] {
  return (identity?.passes ?? [])
    .flatMap((url) => [`|${url}|`, `|${url}#`])
    .map((urlFilter) => ({ urlFilter, isUrlFilterCaseSensitive: true, resourceTypes: ['main_frame'] }));
}
