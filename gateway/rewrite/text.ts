/** Finds absolute and protocol-relative URLs in scripts, JSON, CSS and the like, however they are escaped. */
import type { Links } from './links.ts';
import { runStage, type Stage } from './stage.ts';

/** A character as it is, or as JavaScript, JSON within JSON, CSS or HTML would escape it. */
function spellings(character: string): string {
  const code = character.charCodeAt(0);
  const hex = code.toString(16);
  return String.raw`\\{0,7}${character}|\\{1,4}(?:u00|x|0000)${hex}|&#(?:x0{0,2}${hex}|0{0,2}${code});`;
}

const SLASH = spellings('/');
const COLON = spellings(':');
const ORIGIN = new RegExp(
  String.raw`(?:(https?|wss?)(${COLON}))?((?:${SLASH}){2})(\w[\w.-]{0,253}|\[[\da-f:.]{2,45}\])(?:(?:${COLON})(\d{1,5}))?`,
  'gi',
);
/** More than the longest match and the character after it. */
const LOOK_AHEAD = 360;
const LOOK_BEHIND = 64;

/** A URL in the path or query of another is data for a server, which knows only the real name. */
const NESTED = /(?:\/|\\u002f|\w\?|(?:[?&]|&amp;|\\u0026)[\w.%[\]-]{1,40}(?:=|\\u003d))$/i;
/** Before `//`: the end of another scheme, or of a path segment. */
const NOT_A_START = /[\w:]$/;
/** After the host: it was a user name, or the name goes on. */
const NOT_AN_END = /^[\w@%]/;
const XML_NAMESPACE = /xmlns(?::[\w-]{1,30})?=\\?["']$/;

function rewriteMatch(match: RegExpExecArray, links: Links): string | undefined {
  const { 0: whole, 1: scheme, 2: colon, 3: slashes, 4: written = '', 5: port, index, input } = match;
  const after = input.charAt(index + whole.length);
  // A full stop after a host ends a sentence, unless the URL goes on.
  const stops = port || after === '/' ? '' : (/\.*$/.exec(written)?.[0] ?? '');
  const hostname = written.slice(0, written.length - stops.length);
  const host = links.proxiedHost(scheme, port ? `${hostname}:${port}` : hostname);
  if (!host || NOT_AN_END.test(after)) return undefined;
  const before = input.slice(Math.max(0, index - LOOK_BEHIND), index);
  if (NESTED.test(before) || XML_NAMESPACE.test(before) || (!scheme && NOT_A_START.test(before)))
    return undefined;
  return `${scheme ? links.proxiedScheme(scheme) + colon : ''}${slashes}${host}${stops}`;
}

/** Where a match might still be growing. None spans a blank or a quote, so whole lines are never held back. */
function undecidedFrom(text: string): number {
  const earliest = Math.max(0, text.length - LOOK_AHEAD);
  let index = text.length;
  while (index > earliest && !' \n"<>}'.includes(text.charAt(index - 1))) index--;
  return index;
}

export function textStage(links: Links): Stage {
  let held = '';
  /** How much of `held` was sent already, and is kept only to look behind. */
  let sent = 0;

  const advance = (limit: number): string => {
    let output = '';
    let scanned = sent;
    ORIGIN.lastIndex = sent;
    for (let match = ORIGIN.exec(held); match && match.index < limit; match = ORIGIN.exec(held)) {
      scanned = match.index + match[0].length;
      const rewritten = rewriteMatch(match, links);
      if (rewritten === undefined) continue;
      output += held.slice(sent, match.index) + rewritten;
      sent = scanned;
    }
    const cut = Math.max(scanned, limit);
    output += held.slice(sent, cut);
    sent = Math.min(cut, LOOK_BEHIND);
    held = held.slice(cut - sent);
    return output;
  };

  return {
    write(text) {
      held += text;
      return advance(undecidedFrom(held));
    },
    end: () => advance(held.length),
  };
}

export function rewriteText(text: string, links: Links): string {
  return /\/\/|\\|&#/.test(text) ? runStage(textStage(links), text) : text;
}
