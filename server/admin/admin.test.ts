import { afterAll, beforeAll, expect, test } from 'vitest';
import { ADMIN_TOKEN, resultOf, startServer, type Harness } from '../testing/harness.ts';

const PATH = '/v1/subscriptions';
let server: Harness;
beforeAll(async () => void (server = await startServer()));
afterAll(() => server.close());

const post = (path: string, body?: object, key?: string) =>
  server.admin('POST', PATH + path, body, key ? { 'idempotency-key': key } : {});
const listed = async (query: string) => (await server.admin('GET', PATH + query)).subscriptions;

test('a subscription is created, found, extended, listed and ended', async () => {
  expect(await listed('')).toEqual([]);
  const { status, subscription, code } = await post('', {
    reference: 'Ada@example.org',
    until: '2030-02-01T01:00:00+01:00',
  });
  expect([status, subscription]).toMatchObject([
    201,
    { status: 'active', until: '2030-02-01T00:00:00.000Z', endedAt: null },
  ]);
  expect(resultOf(await post('', { reference: ' ada@example.org' }))).toBe('conflict');
  for (const name of [subscription.id, 'ADA@example.org', code.toLowerCase()]) {
    expect(await post('/find', { name })).toEqual({ status: 200, subscription });
  }
  expect(await server.admin('GET', `${PATH}/${subscription.id}`)).toEqual({ status: 200, subscription });
  expect((await post(`/${subscription.id}/extend`, { days: 2 })).subscription.until).toBe(
    '2030-02-03T00:00:00.000Z',
  );
  expect((await post(`/${subscription.id}/extend`, { until: null })).subscription.until).toBeNull();

  await post('', {});
  const ended = await post(`/${subscription.id}/end`);
  expect([await listed(''), await listed('?status=ended')]).toEqual([
    [expect.anything(), expect.anything()],
    [ended.subscription],
  ]);
  expect(resultOf(await server.register(code))).toBe('subscription_ended');
});

test('an idempotency key makes repeats, even at once, act only once', async () => {
  const thrice = async (path: string, body: object | undefined, key: string) => {
    const answers = await Promise.all([1, 2, 3].map(() => post(path, body, key)));
    expect(answers).toEqual(Array(3).fill(await post(path, body, key)));
    return answers[0]!;
  };
  const { id } = (await thrice('', { days: 1 }, 'create')).subscription;
  await thrice(`/${id}/extend`, { days: 10 }, 'extend');
  const { code } = await thrice(`/${id}/code`, undefined, 'code');
  expect((await post('/find', { name: code })).subscription.until).toBe('2030-01-21T00:00:00.000Z');

  expect(resultOf(await post(`/${id}/extend`, { days: 11 }, 'extend'))).toBe('conflict');
  expect(resultOf(await post(`/${id}/end`, undefined, 'code'))).toBe('conflict');
});

test.each([
  ['', { dayz: 1 }, 'dayz'],
  ['', { until: '2030-01-01' }, 'until'],
  ['', { days: 1, until: '2030-01-01T00:00:00Z' }, 'not both'],
  ['', { reference: 'a\nb' }, 'one line'],
  ['/0/extend', {}, 'either until or days'],
])('POST %s %j is malformed, and the message says why', async (path, body, cause) => {
  expect(await post(path, body)).toMatchObject({ status: 400, message: expect.stringContaining(cause) });
});

test('an unknown id is not found', async () => {
  for (const id of ['0'.repeat(20), '%7Bx%7D']) {
    expect([
      resultOf(await post(`/${id}/end`)),
      resultOf(await server.admin('GET', `${PATH}/${id}`)),
    ]).toEqual(['not_found', 'not_found']);
  }
});

test('every call in the OpenAPI description needs the bearer token', async () => {
  const { openapi, paths } = await server.admin('GET', '/openapi.json');
  const calls = Object.entries(paths).flatMap(([url, methods]) =>
    Object.keys(methods as object).map((method) => ({ url, method: method as 'get' })),
  );
  expect(openapi).toBe('3.1.0');
  expect(calls.length).toBeGreaterThanOrEqual(8);
  expect(paths[PATH].post.parameters).toMatchObject([{ in: 'header', name: 'idempotency-key' }]);
  for (const call of [...calls, { url: '/metrics' }]) {
    for (const authorization of ['', `Bearer ${ADMIN_TOKEN}x`, `Basic ${btoa(`admin:${ADMIN_TOKEN}`)}`]) {
      expect((await server.adminApp.inject({ ...call, headers: { authorization } })).statusCode).toBe(401);
    }
  }
  expect((await server.app.inject(PATH)).statusCode).toBe(404);
});
