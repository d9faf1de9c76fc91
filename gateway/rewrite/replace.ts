/** A site's `replacements`: EZproxy's Find and Replace. */
import iconv from 'iconv-lite';
import { parseReplacement, type ReplacementPart } from '../sites/replacement.ts';
import type { Links } from './links.ts';
import { KEEP, type Stage } from './stage.ts';

function expand(part: ReplacementPart, links: Links, encode: (text: string) => string): string {
  const { gateway } = links.directory;
  switch (part.kind) {
    case 'text':
      return encode(part.text);
    case 'host':
      return links.proxiedHost(part.scheme, part.host) ?? encode(part.host);
    case 'gateway':
      return (part.dotted ? '.' : '') + gateway.hostname;
    case 'keep':
      return KEEP;
  }
}

function replaceStage(find: string, replacement: string): Stage {
  let held = '';
  return {
    write(text) {
      const pieces = (held + text).split(find);
      const last = pieces.pop() ?? '';
      let cut = Math.max(0, last.length - find.length + 1);
      while (!find.startsWith(last.slice(cut))) cut++;
      held = last.slice(cut);
      return [...pieces, last.slice(0, cut)].join(replacement);
    },
    end: () => held,
  };
}

/** Each pair sees what the one before it wrote. A pair whose text the charset cannot spell matches nothing. */
export function replaceStages(links: Links, charset: string): Stage[] {
  const { replacements } = links.page.site;
  if (replacements.length === 0) return [];
  const encoding = iconv.encodingExists(charset) ? charset : 'ascii';
  const encode = (text: string): string => iconv.encode(text, encoding).toString('latin1');
  return replacements
    .filter(({ find }) => iconv.decode(iconv.encode(find, encoding), encoding) === find)
    .map(({ find, replace }) => {
      const parts = parseReplacement(replace).map((part) => expand(part, links, encode));
      return replaceStage(encode(find), parts.join(''));
    });
}
