/** The second sample paper, where the gateway holds ordinary accounts and signs in through the form. */
import { randomUUID } from 'node:crypto';
import { parse as parseCookies } from 'cookie';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';
import { html } from '../../../protocol/html.ts';
import { HTML_TYPE, layoutFor, paperSite } from './paper.ts';
import { LEDGER_STORIES } from './stories.ts';

export const LEDGER = {
  title: 'The Evening Ledger',
  motto: 'Trade, work and money',
  paperColour: '#fdf0e4',
  stories: LEDGER_STORIES,
};

const SIGN_IN_MS = 30 * 60_000;

const cookieOf = (request: FastifyRequest, name: string): string =>
  parseCookies(request.headers.cookie ?? '')[name] ?? '';

function signInPage(request: FastifyRequest, csrf: string): string {
  const form = html`<article>
    <h1>Sign in</h1>
    <form method="post" action="/sign-in">
      <input type="hidden" name="csrf" value="${csrf}" />
      <label>Account <input name="account" autocomplete="username" /></label>
      <label>Password <input name="password" type="password" /></label>
      <button>Sign in</button>
    </form>
  </article>`;
  return layoutFor(LEDGER, request).page('Sign in', form);
}

export function ledgerSite(accounts: readonly { username: string; password: string }[]): FastifyInstance {
  const signedIn = new LRUCache<string, string>({ max: 1000, ttl: SIGN_IN_MS });
  const app = paperSite(LEDGER, (request) => signedIn.get(cookieOf(request, 'ledger')), '/sign-in');

  app.addContentTypeParser(
    'application/x-www-form-urlencoded',
    { parseAs: 'string' },
    (_request, body, done) => done(null, Object.fromEntries(new URLSearchParams(body as string))),
  );
  app.get('/sign-in', (request, reply) => {
    const csrf = randomUUID();
    return reply
      .header('set-cookie', `csrf=${csrf}; HttpOnly`)
      .type(HTML_TYPE)
      .send(signInPage(request, csrf));
  });
  app.post<{ Body?: Record<string, string> }>('/sign-in', (request, reply) => {
    const { csrf, account, password } = request.body ?? {};
    const known = accounts.some((other) => other.username === account && other.password === password);
    if (!known || !csrf || csrf !== cookieOf(request, 'csrf')) return reply.redirect('/sign-in', 303);
    const id = randomUUID();
    signedIn.set(id, account);
    return reply.header('set-cookie', `ledger=${id}; Path=/; HttpOnly`).redirect('/', 303);
  });
  app.get('/sign-out', (request, reply) => {
    signedIn.delete(cookieOf(request, 'ledger'));
    return reply.redirect('/');
  });
  return app;
}
