import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { RequestListener, ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { startNews } from '../testing/gateway.ts';
import { endless, follow, until } from '../testing/http.ts';

const BINARY = { 'content-type': 'application/octet-stream' };
const echo: RequestListener = (request, response) => {
  void buffer(request).then(
    (body) => response.writeHead(200, BINARY).end(body),
    () => {},
  );
};

test('paths and queries go upstream as sent', async () => {
  const { get, login, site } = await startNews();
  const secret = await login();
  const targets = [
    '/a/../b/./c//d',
    '//other.example/x',
    '/caf%E9/%zz/%?q=%E9&%',
    '/a%2Fb%2fc;v=1?b=2&a=1&a=%7e+x&',
    '/"{|}\\^`?',
    `/${'long'.repeat(2000)}`,
  ];
  for (const target of targets) expect((await get(target, secret)).status).toBe(200);
  expect(site.seen.map(({ url }) => url)).toEqual(targets);
});

test('a range is byte-exact, in text too', async () => {
  let file = Buffer.alloc(0);
  const { get, login, site } = await startNews(({ headers }, response) => {
    const [from, to] = headers.range!.match(/\d+/g)!.map(Number) as [number, number];
    const part = { 'content-range': `bytes ${from}-${to}/${file.length}`, 'content-length': to - from + 1 };
    response.writeHead(206, { 'content-type': 'text/html', ...part }).end(file.subarray(from, to + 1));
  });
  file = Buffer.from(`<a href="${site.url}/é">é</a>`.repeat(9000));
  const headers = { range: 'bytes=7-200000', 'if-range': '"v1"', 'accept-encoding': 'gzip' };
  const reply = await get('/', await login(), { headers });
  expect(reply.status).toBe(206);
  expect(reply.headers['content-range']).toBe(`bytes 7-200000/${file.length}`);
  expect(reply.body.equals(file.subarray(7, 200_001))).toBe(true);
  expect(site.seen[0]!.headers).toMatchObject({ ...headers, 'accept-encoding': 'identity' });
});

test('answers without a body keep their status and length', async () => {
  const { get, login } = await startNews(({ url }, response) => {
    response.writeEarlyHints({ link: '</a.css>; rel=preload' });
    response
      .writeHead(Number(url!.slice(1)), { ...BINARY, ...(url === '/200' && { 'content-length': 99 }) })
      .end();
  });
  const secret = await login();
  expect(await get('/200', secret, { method: 'HEAD' })).toMatchObject({
    status: 200,
    headers: { 'content-length': '99' },
  });
  for (const status of [204, 304]) expect((await get(`/${status}`, secret)).status).toBe(status);
});

test('header values keep their bytes', async () => {
  const name = Buffer.from('attachment; filename="é中.pdf"').toString('latin1');
  const { get, login } = await startNews(({ socket }) => {
    const head = `HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Disposition: ${name}\r\nX-Old: caf\xe9\r\n\r\n`;
    socket.end(`${head}a`, 'latin1');
  });
  expect((await get('/', await login())).headers).toMatchObject({
    'content-disposition': name,
    'x-old': 'caf\xe9',
  });
});

test('server-sent events arrive one by one, after a head that does not wait for them', async () => {
  let events: ServerResponse | undefined;
  const { open, login, site } = await startNews((_request, response) => {
    events = response.writeHead(200, { 'content-type': 'text/event-stream' });
    events.flushHeaders();
  });
  const stream = await open('/', await login(), {
    headers: { accept: 'text/event-stream', 'last-event-id': '4' },
  });
  for (const event of ['data: one\n\n', 'data: two\n\n']) {
    events!.write(event);
    expect(String(await once(stream, 'data'))).toBe(event);
  }
  expect(site.seen[0]!.headers).toMatchObject({
    accept: expect.stringMatching(/^text\/event-stream/),
    'last-event-id': '4',
  });
  stream.destroy();
});

test('a reader who stops reading holds the site back, and then gets every byte', async () => {
  const [chunk, count] = [Buffer.alloc(1 << 20), 96];
  let written = 0;
  const { open, login } = await startNews((_request, response) => {
    const write = (): unknown => (written++ < count ? response.write(chunk, write) : response.end());
    response.writeHead(200, { ...BINARY, connection: 'close' });
    write();
  });
  const response = await open('/', await login());
  let [last, still] = [0, 0];
  await until(() => ([still, last] = [written === last ? still + 1 : 0, written])[0] === 20);
  expect(written).toBeLessThan(count);
  const stream = follow(response);
  expect([await stream.outcome, stream.bytes]).toEqual(['whole', count << 20]);
});

test('a reader who leaves frees the site', async () => {
  const { open, login, site, logs } = await startNews(endless);
  (await open('/', await login())).destroy();
  await until(() => site.seen[0]!.socket.destroyed);
  expect(logs.join()).not.toContain('failed');
});

describe('uploads', () => {
  const chunked = { 'transfer-encoding': 'chunked' };

  test('arrive whole, whatever their type and framing', async () => {
    const { get, login } = await startNews(echo);
    const secret = await login();
    for (const size of [0, 100, 3_000_000]) {
      for (const headers of [{ 'content-type': 'application/json' }, { 'content-type': ';' }, chunked]) {
        const body = randomBytes(size);
        expect((await get('/', secret, { method: 'POST', headers, body })).body.equals(body)).toBe(true);
      }
    }
  });

  test('past the limit get 413', async () => {
    const { get, login } = await startNews(echo, { limits: { uploadBytes: 1000 } });
    const secret = await login();
    for (const headers of [{}, chunked]) {
      const post = (size: number) => get('/', secret, { method: 'POST', headers, body: Buffer.alloc(size) });
      expect([(await post(1000)).status, (await post(1001)).status]).toEqual([200, 413]);
    }
  });
});
