import { createHash } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { CDN, headersOf, NONCE, rewrite, WWW } from './testing/rewrite.ts';

const CSP = 'content-security-policy';
const hashOf = (text: string) => `sha256-${createHash('sha256').update(text).digest('base64')}`;

describe("a site's own policy", () => {
  it.each([
    ["img-src 'self' https://cdn.news.example/i/ data:", `img-src 'self' https://${CDN}/i/ data:`],
    ['img-src www.news.example other.example', `img-src https://${WWW} other.example`],
    ['img-src *.news.example *.other.example', 'img-src *.news.example https://*.gw.example *.other.example'],
    ['connect-src wss://cdn.news.example', `connect-src wss://${CDN}`],
    [
      "sandbox allow-forms; report-uri https://r.example; report-to r, img-src 'none'",
      "sandbox allow-forms, img-src 'none'",
    ],
  ])('turns %s, in a header and in a meta tag', async (policy, expected) => {
    expect((await headersOf({ [CSP]: policy }, { site: { confine: false } }))[CSP]).toBe(expected);
    const meta = (content: string) => `<meta http-equiv="Content-Security-Policy" content="${content}">`;
    expect(await rewrite(meta(policy))).toBe(meta(expected));
  });

  it('does not ask for https from a gateway that has none', async () => {
    const setup = { gateway: 'http://gw.example', site: { confine: false } };
    const headers = await headersOf({ [CSP]: 'upgrade-insecure-requests; img-src https:' }, setup);
    expect(headers[CSP]).toBe('img-src https: http://*.gw.example');
  });

  it('gives a nonce to a changed script whose hash it named, and to no other', async () => {
    const code = (host: string) => `go("https://${host}/é")`;
    const headers = { [CSP]: `script-src '${hashOf(code('www.news.example'))}' '${hashOf('file')}'` };
    const page = `<script>${code('www.news.example')}</script><script>${code('cdn.news.example')}</script>`;
    expect((await headersOf(headers))[CSP]).toContain(`'nonce-${NONCE}'`);
    expect(await rewrite(page, { headers })).toBe(
      `<script nonce="${NONCE}">${code(WWW)}</script><script>${code(CDN)}</script>`,
    );
    expect(await rewrite(`<script src=a integrity="${hashOf('file')}">`, { headers })).toContain(NONCE);
    expect(await rewrite(`<script src=a integrity="${hashOf('other')}">`, { headers })).not.toContain(NONCE);
    expect((await headersOf(headers, { status: 304 }))[CSP]).toBeUndefined();
  });
});

describe('confinement', () => {
  const site = { allowHosts: ['*.fonts.example'] };

  it("adds a policy of its own after the site's", async () => {
    const headers = await headersOf({ [CSP]: 'img-src *' }, { site });
    const hosts =
      "'self' https://gw.example https://*.gw.example wss://*.gw.example *.fonts.example wss://*.fonts.example";
    expect(headers[CSP]).toBe(
      `img-src *, default-src ${hosts} data: blob: 'unsafe-inline' 'unsafe-eval'; form-action ${hosts}`,
    );
    expect(headers['x-dns-prefetch-control']).toBe('off');
  });

  it.each([
    'alt-svc',
    'nel',
    'report-to',
    'reporting-endpoints',
    `${CSP}-report-only`,
    'clear-site-data',
    'accept-ch',
  ])('drops %s', async (name) => {
    expect(await headersOf({ [name]: 'x' })).not.toHaveProperty(name);
  });

  it.each([
    '<link rel=preconnect href="https://t.example">',
    '<link rel="preload DNS-Prefetch" href="//t.example" href="//t.example">',
    '<noscript><link rel="pre&#99;onnect" href="//t.example"></noscript>',
    '<iframe src="https://t.example/"></iframe>',
    '<iframe srcdoc="&lt;link rel=preconnect href=//t.example&gt;"></iframe>',
  ])('disarms %s, unless it is turned off', async (page) => {
    expect(await rewrite(page)).not.toContain('t.example');
    expect(await rewrite(page, { site: { confine: false } })).toBe(page);
  });

  it('keeps hints for proxied and allowed hosts', async () => {
    const link =
      '<//t.example>; rel=preconnect, <//a.fonts.example>; rel=preconnect, <//cdn.news.example>; rel="dns-prefetch"';
    expect((await headersOf({ link }, { site })).link).toBe(
      `<//a.fonts.example>; rel=preconnect, <//${CDN}>; rel="dns-prefetch"`,
    );
    expect(await rewrite('<link rel=preconnect href=//a.fonts.example>', { site })).toContain(
      'a.fonts.example',
    );
  });

  it('turns off speculation rules', async () => {
    expect(await rewrite('<script type=speculationrules>{}</script>')).toBe(
      '<script type="text/plain">{}</script>',
    );
  });
});
