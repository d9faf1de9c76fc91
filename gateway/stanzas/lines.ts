/** Cuts an EZproxy configuration into directives. */
import { stripVTControlCharacters } from 'node:util';

export interface Line {
  /** Counted from 1. */
  readonly number: number;
  readonly text: string;
  /** In lower case, and written out in full. */
  readonly directive: string;
  readonly argument: string;
}

/** Thrown by whatever reads a line and cannot import it. The message is the reason. */
export class Skip extends Error {}

const ABBREVIATIONS = new Map([
  ['t', 'title'],
  ['u', 'url'],
  // The gateway rewrites scripts everywhere, so the JavaScript forms mean the same as the plain ones.
  ...['h', 'hj', 'hostjavascript'].map((name) => [name, 'host'] as const),
  ...['d', 'dj', 'domainjavascript'].map((name) => [name, 'domain'] as const),
]);

export function readLines(source: string): Line[] {
  return source.split(/\r\n|\r|\n/).flatMap((raw, index) => {
    // Stanzas are often copied out of a terminal.
    const text = stripVTControlCharacters(raw).trim();
    if (!text || text.startsWith('#')) return [];
    const [word = ''] = text.split(/\s/, 1);
    const directive = ABBREVIATIONS.get(word.toLowerCase()) ?? word.toLowerCase();
    return { number: index + 1, text, directive, argument: text.slice(word.length).trim() };
  });
}

/** The words of an argument, without a comment at its end. A dash copied from a web page counts as a hyphen. */
export function wordsOf(argument: string): string[] {
  const words = argument.split(/\s+/).filter(Boolean);
  const comment = words.findIndex((word) => word.startsWith('#'));
  return words.slice(0, comment < 0 ? undefined : comment).map((word) => word.replace(/^[–—]/, '-'));
}

export function onlyWord(argument: string, what: string): string {
  const [word, ...more] = wordsOf(argument);
  if (word === undefined || more.length > 0) throw new Skip(`Expected one ${what}.`);
  return word;
}
