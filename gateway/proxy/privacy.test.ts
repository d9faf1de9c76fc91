import { describe, expect, test } from 'vitest';
import { GATEWAY, NEWS, startNews } from '../testing/gateway.ts';
import { startSite } from '../testing/http.ts';

describe('what a site sees', () => {
  test('is the same from any two readers', async () => {
    const { get, login, site } = await startNews();
    const [first, second] = [await login(), await login()];
    await get('/', undefined, {
      headers: {
        'x-requested-with': 'page',
        'content-type': 'text/plain',
        cookie: `tracker=1; anonpass=${first}`,
        'user-agent': 'Rare/1.0',
        accept: 'text/html,image/jxl',
        'accept-language': 'cy',
        'accept-encoding': 'zstd',
        'sec-ch-ua-platform': '"Haiku"',
        'x-forwarded-for': '203.0.113.9',
        forwarded: 'for=203.0.113.9',
        'x-client-data': 'abc',
        dnt: '1',
        referer: 'https://mail.example/inbox/42',
      },
    });
    const headers = {
      authorization: `AnonPass ${second}`,
      'content-type': 'text/plain',
      'x-requested-with': 'page',
    };
    await get('/', undefined, { headers });
    expect(site.seen[0]!.rawHeaders).toEqual(site.seen[1]!.rawHeaders);
    expect(Object.keys(site.seen[0]!.headers).sort().join(' ')).toBe(
      'accept accept-encoding accept-language connection content-type host user-agent x-requested-with',
    );
  });

  test('never holds the secret or an address, even with every header and cookie let through', async () => {
    const { get, login, site } = await startNews(undefined, {
      site: { requestHeaders: ['*'], passCookies: ['*'] },
    });
    const secret = await login();
    const headers = { authorization: `AnonPass ${secret}`, 'x-real-ip': '203.0.113.9', 'x-app': 'yes' };
    await get('/', secret, { headers });
    expect(site.seen[0]!.headers['x-app']).toBe('yes');
    expect(site.seen[0]!.rawHeaders.join()).not.toMatch(new RegExp(`${secret}|203\\.0`));
  });

  test('has a referrer and an origin only from the site itself', async () => {
    const other = await startSite();
    const { get, login, site } = await startNews(undefined, {
      sites: [{ name: 'Other', label: 'other', url: other.url }],
    });
    const secret = await login();
    for (const host of [NEWS, `other.${GATEWAY}`, GATEWAY, 'mail.example']) {
      await get('/', secret, { headers: { referer: `http://${host}/from?a=1`, origin: `http://${host}` } });
    }
    expect(site.seen.map(({ headers }) => [headers.referer, headers.origin])).toEqual([
      [`${site.url}/from?a=1`, site.url],
      ...Array.from({ length: 3 }, () => [undefined, 'null']),
    ]);
  });
});

describe('what a reader gets', () => {
  test('cannot be kept by a shared cache, unless it is public', async () => {
    const cached = {
      'cache-control': 'Public, s-maxage=600, private="a, b", max-age=60',
      'cdn-cache-control': 'max-age=600',
      'surrogate-control': 'max-age=600',
      'x-accel-expires': '600',
    };
    const { get, login } = await startNews(
      (request, response) => response.writeHead(200, request.url === '/bare' ? {} : cached).end(),
      {
        site: { publicPaths: ['/logo'] },
      },
    );
    const secret = await login();
    const { headers } = await get('/story', secret);
    expect(headers['cache-control']).toBe('private, max-age=60');
    expect(Object.keys(cached).filter((name) => name in headers)).toEqual(['cache-control']);
    expect((await get('/bare', secret)).headers['cache-control']).toBe('private');
    expect((await get('/logo', secret)).headers['cache-control']).toBe('private, max-age=60');
    expect((await get('/logo')).headers['cache-control']).toBe(cached['cache-control']);
  });

  test("holds none of the site's cookies, challenges or words to a proxy", async () => {
    const sent = {
      'set-cookie': ['visitor=1', 'anonpass=planted'],
      'www-authenticate': 'AnonPass server="https://evil.example"',
      'x-accel-redirect': '/internal',
      'x-private': 'hop',
    };
    const { get, login } = await startNews((_request, response) =>
      response.writeHead(401, { ...sent, connection: 'x-private' }).end(),
    );
    const { headers } = await get('/', await login());
    expect(Object.keys(sent).filter((name) => name in headers)).toEqual([]);
  });
});

test('usage is counted by site, and logs and metrics hold nothing of a reader', async () => {
  const { get, post, login, logs, registry, store } = await startNews(
    (request, response) => (request.url === '/broken-story' ? response.destroy() : response.end('12345')),
    { limits: { requests: { burst: 3, perSecond: 1 } } },
  );
  logs.length = 0;
  const secret = await login();
  await post('forged');
  for (const path of ['/a-story', '/a-story', '/broken-story', '/a-story']) await get(path, secret);
  await get('/a-story');

  const metrics = await registry.metrics();
  for (const line of [
    'requests_total{site="The News",outcome="session"} 3',
    'requests_total{site="The News",outcome="over-limit"} 1',
    'requests_total{site="The News",outcome="no-session"} 1',
    'sent_bytes_total{site="The News"} 10',
    'upstream_failures_total{site="The News",cause="connection"} 1',
    'tickets_total{outcome="admitted"} 1',
    'tickets_total{outcome="bad_ticket"} 1',
    'sessions 1',
  ]) {
    expect(metrics).toContain(`anonpass_gateway_${line}\n`);
  }
  expect(logs).toHaveLength(1);
  // A secret, a binding and a token are each at least 43 characters of base64url.
  expect(metrics + logs.join()).not.toMatch(/story|127\.0\.0\.1|[\w-]{43}/);
  for await (const { key, value } of store.scan('')) expect(key + value).not.toMatch(/-story|127\.0\.0\.1/);
});
