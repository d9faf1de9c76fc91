import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { NEWS, startNews } from '../testing/gateway.ts';
import { until } from '../testing/http.ts';

async function startChat(settings?: Parameters<typeof startNews>[1]) {
  const running = await startNews(undefined, settings);
  const server = new WebSocketServer({ server: running.site.server, path: '/chat' });
  const handshakes: Record<string, unknown>[] = [];
  server.on('connection', (socket, { headers }) => {
    handshakes.push(headers);
    socket.on('message', (data) => socket.send(data)).send('welcome');
  });
  const dial = (secret: string, path = '/chat') =>
    new WebSocket(`ws://127.0.0.1:${running.port}${path}`, ['chat'], {
      headers: {
        host: NEWS,
        origin: `http://${NEWS}`,
        cookie: `anonpass=${secret}`,
        'user-agent': 'Rare/1.0',
      },
    });
  return { ...running, server, handshakes, dial };
}

test('a WebSocket passes both ways, with a handshake as anonymous as any request', async () => {
  const { dial, login, handshakes, site, server } = await startChat();
  const socket = dial(await login());
  expect(String((await once(socket, 'message'))[0])).toBe('welcome');
  const message = randomBytes(3_000_000);
  socket.send(message);
  expect(message.equals((await once(socket, 'message'))[0])).toBe(true);
  expect(socket.protocol).toBe('chat');
  expect(handshakes[0]!.origin).toBe(site.url);
  expect(JSON.stringify(handshakes)).not.toMatch(/anonpass|Rare/);
  for (const client of server.clients) client.close(4000);
  expect((await once(socket, 'close'))[0]).toBe(4000);
});

test("a handshake gets the gateway's refusals, and the site's", async () => {
  const { dial, login, handshakes } = await startChat({ site: { blockedPaths: ['/admin'] } });
  const secret = await login();
  const refusal = async (socket: WebSocket) => String((await once(socket, 'error'))[0]);
  expect(await refusal(dial('none'))).toContain('401');
  expect(await refusal(dial(secret, '/admin'))).toContain('403');
  expect(await refusal(dial(secret, '/elsewhere'))).toContain('400');
  expect(handshakes).toEqual([]);
});

test('a WebSocket counts as an answer in flight, and closes with its session', async () => {
  const { dial, login, end, get, server } = await startChat({ limits: { parallel: 1 } });
  const secret = await login();
  const first = dial(secret);
  await once(first, 'message');
  expect((await get('/', secret)).status).toBe(429);
  first.terminate();
  await until(() => server.clients.size === 0);

  const second = dial(secret);
  await once(second, 'message');
  const closed = once(second, 'close');
  await end(secret);
  expect((await closed)[0]).toBe(1006);
  await until(() => server.clients.size === 0);
});

test('an open WebSocket does not keep the gateway from stopping', async () => {
  const { dial, login, app } = await startChat();
  const socket = dial(await login());
  await once(socket, 'message');
  await Promise.all([once(socket, 'close'), app.close()]);
  expect(socket.readyState).toBe(WebSocket.CLOSED);
});
