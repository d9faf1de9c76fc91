/** Which bodies are rewritten, and as what. */
import { parse } from 'content-type';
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

export function mediaOf({ route, request, response }: Exchange): Media {
  // Of several Content-Type headers, browsers read the last.
  const { type, parameters } = parse([response.headers['content-type']].flat().at(-1) ?? '');
  const media = { type, charset: charsetNamed(parameters.charset) };
  if (response.status === 206) return { ...media, rewrite: 'none' };

  const filter = route.site.mimeFilters.find(
    (each) =>
      matchesAnyName([each.type], type) && matchesExpression(each.url, route.upstream + request.target),
  );
  if (filter) return { ...media, rewrite: filter.rewrite };
  // A browser saves an attachment that it navigates to, but still runs one that a page loads as a script.
  const isDownload =
    /^\s*attachment/i.test(headerText(response.headers, 'content-disposition')) &&
    /^(document)?$/.test(headerText(request.headers, 'sec-fetch-dest'));
  return {
    ...media,
    rewrite: isDownload ? 'none' : HTML.test(type) ? 'html' : TEXT.test(type) ? 'text' : 'none',
  };
}
