/** The gateway's own pages. They load nothing and run nothing. */
import type { ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import { html, type Html } from '../protocol/html.ts';
import { Denial, unavailable } from './access/denials.ts';

const PAGE_HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

export function page(title: string, content: Html): string {
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <link rel="icon" href="data:," />
        <title>${title}</title>
        <style>
          :root {
            color-scheme: light dark;
            font:
              1.0625rem/1.55 system-ui,
              sans-serif;
          }
          main {
            max-width: 36rem;
            margin: 14vh auto;
            padding: 0 1.25rem;
          }
          h1 {
            font-size: 1.75rem;
            line-height: 1.2;
            margin: 0.25rem 0 1rem;
          }
          li {
            margin: 0.4rem 0;
          }
          code {
            padding: 0.1rem 0.35rem;
            border-radius: 0.25rem;
            background: #8882;
            overflow-wrap: anywhere;
          }
          small {
            letter-spacing: 0.08em;
            text-transform: uppercase;
            opacity: 0.75;
          }
        </style>
      </head>
      <body>
        <main>
          <small>Anon-Pass gateway</small>
          <h1>${title}</h1>
          ${content}
        </main>
      </body>
    </html>`.markup;
}

export function sendPage(response: ServerResponse, status: number, body: string, headers = {}): void {
  const length = Buffer.byteLength(body);
  response.writeHead(status, { ...PAGE_HEADERS, ...headers, 'content-length': length }).end(body);
}

export function sendDenial(response: ServerResponse, { status, message, advice, headers }: Denial): void {
  sendPage(response, status, page(message, advice), headers);
}

/** Whatever is not a `Denial` is the store's failure. */
export function replyWithDenial(reply: FastifyReply, error: unknown): FastifyReply {
  const { status, message, advice, headers } = error instanceof Denial ? error : unavailable();
  return reply
    .code(status)
    .headers({ ...PAGE_HEADERS, ...headers })
    .send(page(message, advice));
}
