import { expect, test } from 'vitest';
import { startSite } from '../testing/http.ts';
import { NEWS, startGateway, startNews } from '../testing/gateway.ts';

test('only the usual methods and the listed ones reach a site', async () => {
  const { get, login, site } = await startNews(undefined, { site: { methods: ['PUT', 'PROPFIND'] } });
  const secret = await login();
  for (const method of ['PUT', 'PROPFIND']) expect((await get('/', secret, { method })).status).toBe(200);
  for (const method of ['DELETE', 'TRACE']) {
    const allow = 'GET, HEAD, POST, OPTIONS, PUT, PROPFIND';
    expect(await get('/', secret, { method })).toMatchObject({ status: 405, headers: { allow } });
  }
  expect(site.seen.map(({ method }) => method)).toEqual(['PUT', 'PROPFIND']);
});

test('anonymous URLs need no session', async () => {
  const anonymousUrls = [{ pattern: '*/fonts/*' }, { pattern: '*/fonts/paid*', deny: true }];
  const { get } = await startNews(undefined, { site: { anonymousUrls } });
  const replies = await Promise.all(['/fonts/a', '/fonts/paid', '/fonts/../story'].map((path) => get(path)));
  expect(replies.map(({ status }) => status)).toEqual([200, 401, 401]);
});

test('a CORS preflight needs no session, and gets no content', async () => {
  const { get } = await startNews(({ headers }, response) => {
    response
      .writeHead(200, { 'access-control-allow-origin': headers.origin, 'content-length': 6 })
      .end('Secret');
  });
  const headers = { origin: `http://${NEWS}`, 'access-control-request-method': 'POST' };
  expect(await get('/story', undefined, { method: 'OPTIONS', headers })).toMatchObject({
    status: 200,
    text: '',
    headers: { 'access-control-allow-origin': `http://${NEWS}` },
  });
  expect((await get('/story', undefined, { method: 'OPTIONS' })).status).toBe(401);
});

test('listed request headers pass, with addresses mapped back', async () => {
  const rules = {
    requestHeaders: ['X-App-*', 'Authorization'],
    blockedRequestHeaders: ['x-app-id', 'x-requested-with'],
  };
  const { get, login, site } = await startNews(undefined, { site: rules });
  const headers = {
    'x-app-page': `http://${NEWS}/a`,
    'x-app-id': '7',
    'x-requested-with': 'x',
    authorization: 'Bearer app',
  };
  await get('/', await login(), { headers });
  const seen = site.seen[0]!.headers;
  expect(Object.keys(headers).map((name) => seen[name])).toEqual([
    `${site.url}/a`,
    undefined,
    undefined,
    'Bearer app',
  ]);
});

test('cookies are kept for the session, passed by name, fixed, or dropped, as the site is set', async () => {
  for (const keepCookies of [true, false]) {
    const { get, login, site } = await startNews(
      (_request, response) => response.setHeader('set-cookie', ['kept=1', 'theme=dark']).end(),
      { site: { keepCookies, passCookies: ['theme'], fixedCookies: [{ name: 'consent', value: 'no' }] } },
    );
    const secret = await login();
    expect((await get('/', secret)).headers['set-cookie']).toEqual(['theme=dark']);
    await get('/', undefined, { headers: { cookie: `anonpass=${secret}; theme=light; other=1` } });
    await get('/', await login());
    const second = `${keepCookies ? 'kept=1; ' : ''}theme=light; consent=no`;
    expect(site.seen.map(({ headers }) => headers.cookie)).toEqual(['consent=no', second, 'consent=no']);
  }
});

test('an expired account is signed in again, and the request repeated with its body', async () => {
  let signIns = 0;
  let valid = '';
  const site = await startSite((request, response) => {
    const form = '<form method="post"><input name="u"><input type="password" name="p"></form>';
    if (request.url === '/login' && request.method === 'GET')
      response.setHeader('content-type', 'text/html').end(form);
    else if (request.url === '/login') {
      response.writeHead(303, { location: '/', 'set-cookie': (valid = `sid=${++signIns}`) }).end();
    } else if (!request.headers.cookie?.includes(valid))
      request.resume().on('end', () => response.writeHead(401).end());
    else
      request.pipe(
        response.writeHead(200, {
          'set-cookie': [valid, ...(request.url === '/story' ? ['remember=me'] : [])],
          'content-type': 'application/octet-stream',
        }),
      );
  });
  const signIn = { by: 'accounts', form: { url: '/login' }, accounts: [{ username: 'u', password: 'p' }] };
  const { get, login, clock } = await startGateway({
    sites: [{ name: 'N', label: 'news', url: site.url, passCookies: ['*'], signIn: signIn as never }],
  });
  const secret = await login();
  expect((await get('/login', secret)).status).toBe(403);
  const first = await get('/story', secret);
  expect([first.status, first.headers['set-cookie']]).toEqual([200, undefined]);

  const afterExpiry = (body: string) => {
    valid = 'gone';
    clock.ms += 120_000;
    return get('/search', secret, { method: 'POST', body });
  };
  expect(await afterExpiry('q=1')).toMatchObject({ status: 200, text: 'q=1' });
  expect((await afterExpiry('q'.repeat(100_000))).status).toBe(503);
});
