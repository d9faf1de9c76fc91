import { describe, expect, it } from 'vitest';
import { CDN, rewrite, WWW } from './testing/rewrite.ts';

const script = { type: 'text/javascript' };

describe('scripts, styles and data', () => {
  it.each([
    'fetch("https://@/a")',
    'x = `https://@${path}`',
    'x = location.protocol + "//@"',
    'new WebSocket("wss://@/live")',
    String.raw`{"a":"https:\/\/@\/a"}`,
    String.raw`{"a":"{\"b\":\"https:\\\/\\\/@\\\/a\"}"}`,
    String.raw`"https\u003a\u002f\u002F@\u002F"`,
    String.raw`'https:\x2F\x2F@'`,
    String.raw`"line\nhttps://@"`,
    String.raw`url(https\:\/\/@\/a.png)`,
    '"https:&#x2F;&#x2F;@&#x2F;"',
    '"https://@/a,https://@/b"',
    '"Read it at https://@."',
  ])('rewrites %s', async (text) => {
    expect(await rewrite(text.replaceAll('@', 'cdn.news.example'), script)).toBe(text.replaceAll('@', CDN));
  });

  it.each([
    '"www.news.example"',
    '"ftp://www.news.example/"',
    '"https://www.news.example.org/"',
    '"https://www.news.example@evil.example/"',
    '"/login?next=https://www.news.example/"',
    '"/login?next=https%3A%2F%2Fwww.news.example%2F"',
    '<rss xmlns:n="https://www.news.example/ns">',
  ])('leaves %s', async (text) => {
    expect(await rewrite(text, script)).toBe(text);
  });

  it("takes the gateway's scheme and port", async () => {
    const text = await rewrite('"https://www.news.example/" "wss://www.news.example"', {
      ...script,
      gateway: 'http://gw.example:81',
    });
    expect(text).toBe(`"http://${WWW}:81/" "ws://${WWW}:81"`);
  });

  it.each([
    ['text/css', true],
    ['Application/JSON; charset=UTF-8', true],
    ['application/manifest+json', true],
    ['application/x-javascript', true],
    ['application/rss+xml', true],
    ['application/vnd.apple.mpegurl', true],
    ['text/plain', false],
    ['text/event-stream', false],
    ['application/pdf', false],
    ['', false],
  ])('%s is rewritten: %s', async (type, expected) => {
    expect((await rewrite('https://www.news.example/', { type })).includes(WWW)).toBe(expected);
  });

  it('leaves a download as it is, unless a page loads it', async () => {
    const download = { ...script, headers: { 'content-disposition': 'attachment' } };
    expect(await rewrite('"//www.news.example"', download)).not.toContain(WWW);
    expect(
      await rewrite('"//www.news.example"', { ...download, requestHeaders: { 'sec-fetch-dest': 'script' } }),
    ).toContain(WWW);
  });
});

describe('replacements', () => {
  it.each([
    ['^Scdn.news.example^', CDN],
    ['^pcdn.news.example^', 'cdn-news-example---http.gw.example'],
    ['http://^scdn.news.example^/', `https://${CDN}/`],
    ['^Soutside.example^', 'outside.example'],
    ['^H ^d ^L', 'gw.example gw.example .gw.example'],
    ['https://^Acdn.news.example/', 'https://cdn.news.example/'],
    ['https://cdn.news.example/', `https://${CDN}/`],
    ['/^(x)/ ^^h $&', '/^(x)/ ^h $&'],
  ])('expands %s', async (replace, expected) => {
    const site = { replacements: [{ find: 'MARK', replace }] };
    expect(await rewrite('"MARK" MAR', { ...script, site })).toBe(`"${expected}" MAR`);
  });

  it('keeps the host after ^A in an attribute', async () => {
    const site = { replacements: [{ find: 'id=a href="https://', replace: 'id=a href="https://^A' }] };
    const page = '<a id=a href="https://www.news.example/?a&amp;b">';
    expect(await rewrite(page, { site })).toBe(page);
  });
});
