import { expect, test } from 'vitest';
import { comparableText, parseDescriptor } from './descriptor.ts';

const descriptor = {
  version: 1,
  name: 'News',
  now: 1,
  maxEpochs: 16,
  keys: [],
  ticketKeys: { keys: [] },
  gateways: [],
};
const text = (json) => comparableText(parseDescriptor(json));

test('copies agree whatever their time and the order of their fields', () => {
  expect(text({ ...Object.fromEntries(Object.entries(descriptor).reverse()), now: 2 })).toBe(
    text(descriptor),
  );
});

test('an unknown field is accepted, and still counts in the comparison', () => {
  expect(text({ ...descriptor, later: 1 })).not.toBe(text({ ...descriptor, later: 2 }));
});

test.each([
  'https://*.example',
  'https://a.example/path',
  'https://a;b.example',
  'ftp://a.example',
  'a.example',
])('%s is refused as an origin, with the field named', (origin) => {
  expect(() => parseDescriptor({ ...descriptor, gateways: [{ origin, sites: [] }] })).toThrow(
    'gateways.0.origin',
  );
});
