import { expect, test } from 'vitest';
import { readProxy, splitAddresses } from './typed.ts';

test.each(['127.0.0.1:9050', ' 127.0.0.1 9050 ', '127.0.0.1: 9050', 'SOCKS5H://127.0.0.1:9050/'])(
  '"%s" is Tor’s proxy',
  (text) => expect(readProxy(text)).toEqual({ host: '127.0.0.1', port: 9050 }),
);

test('an IPv6 proxy keeps its brackets, and a blank is no proxy', () => {
  expect(readProxy('[::1]:9050')).toEqual({ host: '[::1]', port: 9050 });
  expect(readProxy(' ')).toBeNull();
});

test.each(['localhost', '9050', 'a:0', 'a:65536', 'http://a:8080', 'socks4://a:1', 'me:secret@a:1'])(
  '"%s" is refused rather than guessed at',
  (text) => expect(readProxy(text)).toBeUndefined(),
);

test('addresses are split at line ends and separators, but not at a comma of their own', () => {
  const text = 'a.example\r\n\r\n b.example, https://c.example/x,y;https://d.example;';
  expect(splitAddresses(text)).toEqual([
    'a.example',
    'b.example',
    'https://c.example/x,y',
    'https://d.example',
  ]);
});
