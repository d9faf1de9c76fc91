/** The `^` escapes of EZproxy's Replace. Their letters may be in either case. */
import { parseHost, type Scheme } from './hosts.ts';

export type ReplacementPart =
  | { readonly kind: 'text'; readonly text: string }
  /** `^Phost^` and `^Shost^`: the gateway's name for a host. */
  | { readonly kind: 'host'; readonly scheme: Scheme; readonly host: string }
  /** `^H` and `^D`: the gateway's own name. `^L` puts a dot before it. */
  | { readonly kind: 'gateway'; readonly dotted: boolean }
  /** `^A`: the host that follows is not to be rewritten. */
  | { readonly kind: 'keep' };

const ESCAPE = /(\^(?:[ps][^^\s]+\^|[adhl^]))/i;

function parseEscape(escape: string): ReplacementPart {
  const letter = escape.charAt(1).toLowerCase();
  if (letter === '^') return { kind: 'text', text: '^' };
  if (letter === 'a') return { kind: 'keep' };
  if (letter !== 'p' && letter !== 's') return { kind: 'gateway', dotted: letter === 'l' };
  const host = escape.slice(2, -1);
  if (!parseHost(host)) return { kind: 'text', text: escape };
  return { kind: 'host', scheme: letter === 's' ? 'https' : 'http', host };
}

/** A `^` that starts no escape is text, as in the regular expressions of a script. */
export function parseReplacement(text: string): ReplacementPart[] {
  return text
    .split(ESCAPE)
    .map((piece, index) => (index % 2 ? parseEscape(piece) : { kind: 'text', text: piece }));
}
