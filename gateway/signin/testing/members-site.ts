/** A site with a sign-in form, whose sign-ins a test can count and expire. */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { parse } from 'cookie';
import { onTestFinished } from 'vitest';

export async function startMembersSite({ formAction = '/login' } = {}) {
  const sessions = new Map<string, string>();
  const signIns: string[] = [];
  const server = createServer(async (request, response) => {
    const url = new URL(request.url!, 'http://site');
    const cookies = parse(request.headers.cookie ?? '');
    const account = sessions.get(cookies.member ?? '');
    if (url.pathname === '/login' && request.method === 'POST') {
      const form = new URLSearchParams(await text(request));
      signIns.push(form.get('name')!);
      if (form.get('password') !== 'right' || form.get('csrf') !== cookies.csrf) {
        return response.writeHead(303, { location: '/login' }).end();
      }
      const id = randomUUID();
      sessions.set(id, form.get('name')!);
      return response.writeHead(303, { location: '/soft', 'set-cookie': `member=${id}; Path=/` }).end();
    }
    if (url.pathname === '/login') {
      const csrf = randomUUID();
      const fields = `<input type=hidden name=csrf value=${csrf}><input name=name><input type=password name=password>`;
      return response
        .writeHead(200, { 'set-cookie': `csrf=${csrf}`, 'content-type': 'text/html; charset=utf8mb4' })
        .end(`<form method=post action="${formAction}">${fields}</form>`);
    }
    if (url.pathname === '/set')
      return response.writeHead(200, { 'set-cookie': url.searchParams.getAll('cookie') }).end();
    if (url.pathname === '/echo') return response.end(JSON.stringify(request.headers));
    if (url.pathname === '/soft') return response.end(account ? `Welcome ${account}` : 'Subscribe');
    if (url.pathname === '/never') return response.writeHead(401).end();
    return account ? response.end(account) : response.writeHead(302, { location: '/login?next=1' }).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as any).port}`, sessions, signIns };
}
