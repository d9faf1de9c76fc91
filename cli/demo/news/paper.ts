/** A paywalled news site that knows nothing of Anon-Pass. */
import Fastify, { type FastifyInstance, type FastifyRequest } from 'fastify';
import { html } from '../../../protocol/html.ts';
import { artworkFor } from './artwork.ts';
import { Layout, stylesheet, type Paper } from './layout.ts';

export const HTML_TYPE = 'text/html; charset=utf-8';

/** The customer whom a request comes from, if any. */
export type Recognise = (request: FastifyRequest) => string | undefined;

export function layoutFor(paper: Paper, request: FastifyRequest, account?: string): Layout {
  return new Layout(paper, `http://${request.host}`, account);
}

/** With `signInPath`, a stranger who opens an article is sent there instead of seeing its first lines. */
export function paperSite(paper: Paper, recognise: Recognise, signInPath?: string): FastifyInstance {
  const app = Fastify({ forceCloseConnections: true });
  const layout = (request: FastifyRequest): Layout => layoutFor(paper, request, recognise(request));

  app.get('/', (request, reply) => reply.type(HTML_TYPE).send(layout(request).frontPage()));
  app.get('/style.css', (_request, reply) => reply.type('text/css').send(stylesheet(paper)));
  app.get<{ Params: { name: string } }>('/pictures/:name.svg', (request, reply) =>
    reply.type('image/svg+xml').send(artworkFor(request.params.name)),
  );
  for (const story of paper.stories) {
    app.get(`/articles/${story.slug}`, (request, reply) =>
      signInPath !== undefined && recognise(request) === undefined
        ? reply.redirect(signInPath)
        : reply.type(HTML_TYPE).send(layout(request).article(story)),
    );
  }
  app.setNotFoundHandler((request, reply) => {
    const page = layout(request).page('Not found', html`<article><h1>There is no such page</h1></article>`);
    return reply.code(404).type(HTML_TYPE).send(page);
  });
  return app;
}
