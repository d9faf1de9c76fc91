import { expect, test } from 'vitest';
import { requireSession } from '../index.ts';
import { startGateway } from '../testing/gateway.ts';
import { endless, follow } from '../testing/http.ts';

const host = 'news.example';

function startApplication() {
  const ownLogin = { path: '/sign-in', cookies: ['member'] };
  return startGateway(
    { ownSites: [{ name: 'Our Paper', origin: `https://${host}`, publicPaths: ['/'], ownLogin }] },
    {
      mount: async (app, options) => {
        await app.register(requireSession, options);
        app.get('/song', (request, reply) => endless(request.raw, reply.hijack().raw));
        app.get('/*', (request, reply) => {
          reply.headers({ 'cache-control': 'public, max-age=60', 'surrogate-control': 'max-age=60' });
          return { access: request.anonpass, cookie: request.headers.cookie };
        });
      },
    },
  );
}

test("guards an application's routes, and tells them on what ground a request came in", async () => {
  const { get, login } = await startApplication();
  const secret = await login();
  const read = (path: string, cookie = '') => get(path, undefined, { headers: { host, cookie } });

  expect((await read('/story')).status).toBe(401);
  expect((await read('/anonpass/v1/session/../../../story')).status).toBe(401);
  expect((await get('/', secret, { headers: { host: 'other.example' } })).status).toBe(404);
  expect(await read('/')).toMatchObject({
    text: '{"access":"public"}',
    headers: { 'cache-control': 'public, max-age=60' },
  });
  expect(JSON.parse((await read('/story', 'member=7')).text)).toEqual({
    access: 'own-login',
    cookie: 'member=7',
  });

  const story = await read('/story', `anonpass=${secret}; theme=dark`);
  expect(JSON.parse(story.text)).toEqual({ access: 'session', cookie: 'theme=dark' });
  expect([story.headers['cache-control'], story.headers['surrogate-control']]).toEqual([
    'private, max-age=60',
    undefined,
  ]);
});

test("cuts an application's stream when the session ends", async () => {
  const { open, login, end } = await startApplication();
  const secret = await login();
  const stream = follow(await open('/song', secret, { headers: { host } }));
  await end(secret);
  expect(await stream.outcome).toBe('cut');
});

test("works with Fastify's inject", async () => {
  const { app, login } = await startApplication();
  const secret = await login();
  const reply = await app.inject({ url: '/story', headers: { host, authorization: `AnonPass ${secret}` } });
  expect(reply.json()).toEqual({ access: 'session' });
});
