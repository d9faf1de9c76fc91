/** Which bodies are rewritten, and as what. */
import { parse } from 'content-type';
import { LRUCache } from 'lru-cache';
import { matchesAnyName, matchesExpression } from '../sites/wildcard.ts';
import { charsetNamed } from './charset.ts';
import { headerText, type Exchange } from './exchange.ts';

export interface Media {
  readonly type: string;
  readonly charset: string | undefined;
  readonly rewrite: 'html' | 'text' | 'none';
}

const HTML = /^(text\/html|application\/xhtml\+xml)$/;
const TEXT = /^text\/(css|x-component)$|[/+-](javascript|ecmascript|json|ndjson|xml|mpegurl)$|\.mpegurl$/;

function parseMedia(contentType: string): Media {
  const { type, parameters } = parse(contentType);
  const rewrite = HTML.test(type) ? 'html' : TEXT.test(type) ? 'text' : 'none';
  return { type, charset: charsetNamed(parameters.charset), rewrite };
}

/** Sites use few content types, and naming a charset builds a decoder. */
const known = new LRUCache<string, Media>({
  maxSize: 64 * 1024,
  sizeCalculation: (_, key) => key.length + 64,
});

function mediaNamed(header: string | string[] = ''): Media {
  // Of several Content-Type headers, browsers read the last.
  const contentType = typeof header === 'string' ? header : (header.at(-1) ?? '');
  let media = known.get(contentType);
  if (media === undefined) known.set(contentType, (media = parseMedia(contentType)));
  return media;
}

export function mediaOf({ route, request, response }: Exchange): Media {
  const media = mediaNamed(response.headers['content-type']);
  if (response.status === 206) return { ...media, rewrite: 'none' };

  const filter = route.site.mimeFilters.find(
    (each) =>
      matchesAnyName([each.type], media.type) && matchesExpression(each.url, route.upstream + request.target),
  );
  if (filter) return { ...media, rewrite: filter.rewrite };
  // A browser saves an attachment that it navigates to, but still runs one that a page loads as a script.
  const isDownload =
    /^\s*attachment/i.test(headerText(response.headers, 'content-disposition')) &&
    /^(document)?$/.test(headerText(request.headers, 'sec-fetch-dest'));
  return isDownload ? { ...media, rewrite: 'none' } : media;
}
