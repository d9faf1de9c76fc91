/** The first sample paper, which has given the gateway a key to send in a header. */
import type { FastifyInstance } from 'fastify';
import { paperSite } from './paper.ts';
import { LANTERN_LONG_READ, LANTERN_STORIES } from './stories.ts';

export const LANTERN = {
  title: 'The Daily Lantern',
  motto: 'News from the coast and the hills',
  paperColour: '#fcfaf5',
  stories: [...LANTERN_STORIES, LANTERN_LONG_READ],
};

export const LANTERN_KEY_HEADER = 'x-partner-key';

export function lanternSite(partnerKey: string): FastifyInstance {
  return paperSite(LANTERN, ({ headers }) =>
    headers[LANTERN_KEY_HEADER] === partnerKey ? 'the gateway' : undefined,
  );
}
