import { expect, test } from 'vitest';
import { proxiedAddress, subscriptionLink } from './links.ts';

const proxies = { hosts: ['www.paper.example'], domains: ['journal.example'] };
const gateways = [
  { origin: 'https://gw.example', sites: [{ name: 'A', origin: 'https://a.gw.example', proxies }] },
];

test('the proxied address keeps the query and the fragment, and drops a password', () => {
  expect(proxiedAddress(gateways, 'https://me:secret@www.paper.example/a?b=1&c=%2F#d')).toBe(
    'https://gw.example/login?qurl=https%3A%2F%2Fwww.paper.example%2Fa%3Fb%3D1%26c%3D%252F#d',
  );
  expect(proxiedAddress(gateways, 'http://x.y.journal.example/')).toBeDefined();
});

test.each(['https://paper.example/', 'https://myjournal.example/', 'ftp://journal.example/', undefined])(
  '%s has no proxied address',
  (url) => expect(proxiedAddress(gateways, url)).toBeUndefined(),
);

test("another site's `code` is no subscription link", () => {
  expect(subscriptionLink('https://auth.example/anonpass/subscribe#code=AB-CD')).toEqual({
    server: 'https://auth.example',
    code: 'AB-CD',
  });
  expect(subscriptionLink('https://app.example/callback#code=AB-CD')).toBeUndefined();
});
