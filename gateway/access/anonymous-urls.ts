/** A site's `anonymousUrls`: EZproxy's way of naming what needs no session. */
import type { SiteRules } from '../sites/index.ts';
import {
  matchesAnyName,
  matchesExpression,
  matchesWildcard,
  MAX_EXPRESSION_INPUT,
} from '../sites/wildcard.ts';
import { isUnambiguous, readingsOf, splitTarget } from './paths.ts';

type Rule = SiteRules['anonymousUrls'][number];

function matches({ regex, caseSensitive }: Rule, pattern: string, url: string): boolean {
  if (regex) return matchesExpression(pattern, url, caseSensitive);
  return caseSensitive ? matchesWildcard(pattern, url) : matchesAnyName([pattern], url);
}

/** Anyone can add a query to a story's address, so the query must not be what makes `*.css` match. */
function matchesPath(rule: Rule, withoutQuery: string): boolean {
  const { pattern, regex } = rule;
  if (matches(rule, pattern, withoutQuery)) return true;
  return regex ? /\\\?|\[\?\]/.test(pattern) : matches(rule, splitTarget(pattern)[0], withoutQuery);
}

/** `target` is the request's path and query, as sent. */
export function isAnonymous(site: SiteRules, method: string, upstream: string, target: string): boolean {
  if (site.anonymousUrls.length === 0) return false;
  const url = upstream + target;
  if (url.length > MAX_EXPRESSION_INPUT || !isUnambiguous(target)) return false;
  const [path] = splitTarget(target);
  const rules = site.anonymousUrls.filter(({ optionsOnly }) => !optionsOnly || method === 'OPTIONS');
  const opens = (rule: Rule): boolean =>
    !rule.deny && matches(rule, rule.pattern, url) && matchesPath(rule, upstream + path);
  if (!rules.some(opens)) return false;
  // An exception holds however the path is escaped, and whatever query is added.
  const spellings = [path, ...readingsOf(path)].flatMap((each) => [each, each + target.slice(path.length)]);
  const closes = (rule: Rule): boolean =>
    rule.deny &&
    spellings.some((each) => matches({ ...rule, caseSensitive: false }, rule.pattern, upstream + each));
  return !rules.some(closes);
}
