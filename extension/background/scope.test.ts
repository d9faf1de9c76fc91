import { expect, test } from 'vitest';
import { covers, overlap, patternOf, scopeOf } from './scope.ts';

function scope(origin: string, ...sites: string[]) {
  return scopeOf([{ origin, sites: sites.map((site) => ({ name: 'A site', origin: site })) }]);
}

const press = scope(
  'https://gw.press.example',
  'https://news.gw.press.example',
  'https://paper.example:8443',
);

test('a gateway takes one pattern, and each site outside it one more', () => {
  expect(press.map(patternOf)).toEqual(['https://*.gw.press.example/*', 'https://paper.example/*']);
  expect(scope('http://127.0.0.1:80').map(patternOf)).toEqual(['http://127.0.0.1/*']);
  expect(scope('http://[::1]:81').map(patternOf)).toEqual(['http://[::1]/*']);
});

test.each([
  ['https://gw.press.example/', true],
  ['wss://a.b.GW.press.example:9/', true],
  ['https://name@paper.example/', true],
  ['https://shop.paper.example/', false],
  ['https://notgw.press.example/', false],
  ['https://gw.press.example@other.example/', false],
  ['javascript://gw.press.example/%0a1', false],
  ['', false],
])('covers %s: %s', (url, expected) => {
  expect(covers(press, url)).toBe(expected);
});

test('services overlap if either has a host under the other', () => {
  expect(overlap(press, scope('https://press.example'))).toBe(true);
  expect(overlap(press, scope('https://gw.paper.example'))).toBe(true);
  expect(overlap(press, scope('https://other.press.example'))).toBe(false);
});
