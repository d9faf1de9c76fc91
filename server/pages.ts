/** How the server sends its own pages. They run no script, and no other site can frame them. */
import type { FastifyReply } from 'fastify';
import type { Html } from '../protocol/html.ts';

export function sendHtml(reply: FastifyReply, page: Html): FastifyReply {
  return reply
    .type('text/html; charset=utf-8')
    .header('referrer-policy', 'no-referrer')
    .header(
      'content-security-policy',
      "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    )
    .send(page.markup);
}
