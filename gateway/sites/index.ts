export { SiteDirectory, type Route } from './directory.ts';
export { allowsMethod, fixedCookiesFor, isAnonymous, passesCookie, passesRequestHeader } from './policy.ts';
export { refuseRepeatedLabels, SiteRules, type SiteRulesInput } from './settings.ts';
