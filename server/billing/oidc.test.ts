import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import Provider from 'oidc-provider';
import { CookieJar } from 'tough-cookie';
import { beforeAll, expect, test } from 'vitest';
import { ORIGIN, resultOf, startServer, type Harness } from '../testing/harness.ts';

const START = '/anonpass/v1/oidc/start';
let server: Harness;
let host: string;
let providerIsUp = false;

beforeAll(async () => {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  host = `127.0.0.1:${(listener.address() as AddressInfo).port}`;
  const provider = new Provider(`http://${host}`, {
    clients: [
      {
        client_id: 'news',
        client_secret: 'a secret',
        redirect_uris: [`${ORIGIN}/anonpass/v1/oidc/callback`],
      },
    ],
    claims: { campus: ['affiliation'] },
    ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
    pkce: { required: () => true },
    findAccount: (_context, sub) => ({
      accountId: sub,
      claims: () => ({ sub, affiliation: sub === 'visitor' ? ['guest'] : ['member', 'student'] }),
    }),
  }).callback();
  listener.on(
    'request',
    (request, response) => void (providerIsUp ? provider(request, response) : response.writeHead(502).end()),
  );
  const oidc = {
    issuer: `http://${host}`,
    clientId: 'news',
    clientSecret: 'a secret',
    scope: 'openid campus',
    require: { affiliation: ['student', 'staff'] },
  };
  server = await startServer({ settings: { oidc } });
  return async () => {
    await server.close();
    listener.close().closeAllConnections();
  };
});

/** Goes through the provider's forms as a browser would, up to its redirect back to us. */
async function signIn(login: string) {
  const started = await server.app.inject(START);
  const jar = new CookieJar();
  let url = started.headers.location!;
  let body: URLSearchParams | undefined;
  while (url.startsWith(`http://${host}/`)) {
    const response = await fetch(url, {
      method: body ? 'POST' : 'GET',
      body,
      redirect: 'manual',
      headers: { cookie: await jar.getCookieString(url) },
    });
    for (const cookie of response.headers.getSetCookie()) await jar.setCookie(cookie, url);
    const location = response.headers.get('location');
    const page = await response.text();
    body = location
      ? undefined
      : new URLSearchParams({
          prompt: /name="prompt" value="(\w+)"/.exec(page)![1]!,
          login,
          password: 'any',
        });
    url = new URL(location ?? url, url).href;
  }
  return {
    url: url.slice(ORIGIN.length),
    headers: { cookie: String(started.headers['set-cookie']).split(';')[0]! },
  };
}

async function finish(request: Awaited<ReturnType<typeof signIn>>) {
  const { statusCode, body } = await server.app.inject(request);
  return { status: statusCode, code: /#code=([\w-]+)/.exec(body)?.[1] };
}

test('the server starts while the provider is down, and finds it later', async () => {
  expect((await server.app.inject(START)).statusCode).toBe(503);
  providerIsUp = true;
  expect((await server.app.inject(START)).statusCode).toBe(302);
});

test('a member gets one subscription, which each sign-in extends until the operator ends it', async () => {
  const { code } = await finish(await signIn('ada'));
  expect(resultOf(await server.register(code!))).toBe('ok');
  const before = (await server.subscriptions.find(`oidc:${host}:ada`))!;
  server.time.now += 5000;
  expect(await finish(await signIn('ada'))).toEqual({ status: 200, code });
  expect((await server.subscriptions.find(code!))?.until).toBe(before.until! + 5000);
  expect([code, undefined]).not.toContain((await finish(await signIn('Ada'))).code);

  await server.subscriptions.end(before.id);
  expect(await finish(await signIn('ada'))).toEqual({ status: 403 });
});

test('an account without the required claim gets nothing', async () => {
  expect(await finish(await signIn('visitor'))).toEqual({ status: 403 });
  expect(await server.subscriptions.find(`oidc:${host}:visitor`)).toBeUndefined();
});

test('a callback works once, in time, and only in the browser that began it', async () => {
  const [mine, theirs] = [await signIn('grace'), await signIn('alan')];
  for (const cookie of ['', 'anonpass_sign_in=junk', theirs.headers.cookie]) {
    expect(await finish({ ...mine, headers: { cookie } })).toEqual({ status: 400 });
  }
  expect([(await finish(mine)).status, (await finish(mine)).status]).toEqual([200, 400]);
  server.time.now += 901_000;
  expect(await finish(theirs)).toEqual({ status: 400 });
});
