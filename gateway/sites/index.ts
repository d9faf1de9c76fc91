export { SiteDirectory, type Route } from './directory.ts';
export { hostnameIn } from './hosts.ts';
export { allowsMethod, fixedCookiesFor, hyphenated, passesCookie, passesRequestHeader } from './policy.ts';
export { refuseRepeatedLabels, SiteRules, type SiteRulesInput } from './settings.ts';
