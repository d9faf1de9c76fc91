/** Cuts streamed HTML into start tags and the text between them. Only an unfinished tag is held back. */
import { QuoteType, Tokenizer } from 'htmlparser2';
import { BadBodyError } from './errors.ts';
import { Tag, type AttributeSpan } from './tag.ts';

/** Room for a large image in a `data:` URL. */
export const MAX_HELD_BYTES = 16 * 1024 * 1024;
const MAX_ATTRIBUTES = 10_000;
/** No longer name means anything to the rewriter. */
const LONGEST_NAME = 16;

export interface MarkupHandler {
  /** Everything outside `startTag`, the names of tags included. */
  text(text: string): void;
  startTag(tag: Tag, isSelfClosing: boolean): void;
  /** Called just after the name of an end tag has gone to `text`. */
  endTag(): void;
}

const ignore = (): void => {};

export class Markup {
  readonly #handler: MarkupHandler;
  readonly #tokenizer: Tokenizer;
  #held = '';
  /** Offsets in the whole input: where `held` starts, and how much the handler has had. */
  #heldFrom = 0;
  #passed = 0;
  #open: { readonly name: string; readonly spans: AttributeSpan[] } | undefined;

  constructor(handler: MarkupHandler) {
    this.#handler = handler;
    this.#tokenizer = new Tokenizer(
      { decodeEntities: false },
      {
        onopentagname: (start, end) => this.#openTag(start, end),
        onattribname: (start, end) => this.#attributeName(start - this.#passed, end - this.#passed),
        onattribdata: (start, end) => this.#attributeValue(start - this.#passed, end - this.#passed),
        onattribend: (quote, end) => this.#attributeEnd(quote, end - this.#passed),
        onopentagend: (end) => this.#finishTag(end + 1, false),
        onselfclosingtag: (end) => this.#finishTag(end + 1, true),
        onclosetag: (_start, end) => {
          handler.text(this.#take(end));
          handler.endTag();
        },
        onattribentity: ignore,
        oncdata: ignore,
        oncomment: ignore,
        ondeclaration: ignore,
        onend: ignore,
        onprocessinginstruction: ignore,
        ontext: ignore,
        ontextentity: ignore,
      },
    );
  }

  write(text: string): void {
    this.#held += text;
    this.#tokenizer.write(text);
    const length = this.#heldFrom + this.#held.length;
    if (!this.#open) this.#handler.text(this.#take(length));
    this.#checkSize(length);
    const keepFrom = this.#passed - LONGEST_NAME;
    if (keepFrom <= this.#heldFrom) return;
    this.#held = this.#held.slice(keepFrom - this.#heldFrom);
    this.#heldFrom = keepFrom;
  }

  /** A tag that never closes passes as it is, and browsers ignore it. */
  end(): void {
    this.#handler.text(this.#take(this.#heldFrom + this.#held.length));
  }

  #take(end: number): string {
    const text = this.#held.slice(this.#passed - this.#heldFrom, end - this.#heldFrom);
    this.#passed = end;
    return text;
  }

  #checkSize(end: number): void {
    if (end - this.#passed > MAX_HELD_BYTES || (this.#open?.spans.length ?? 0) > MAX_ATTRIBUTES) {
      throw new BadBodyError('The site sent a page with a tag that is too large to rewrite.');
    }
  }

  #openTag(start: number, end: number): void {
    const name =
      end - start > LONGEST_NAME ? '' : this.#held.slice(start - this.#heldFrom, end - this.#heldFrom);
    this.#handler.text(this.#take(end));
    this.#open = { name: name.toLowerCase(), spans: [] };
  }

  #attributeName(start: number, end: number): void {
    this.#open?.spans.push({ start, nameEnd: end, valueStart: end, valueEnd: end, end });
  }

  #attributeValue(start: number, end: number): void {
    const span = this.#open?.spans.at(-1);
    if (!span) return;
    if (span.valueStart === span.nameEnd) span.valueStart = start;
    span.valueEnd = end;
  }

  #attributeEnd(quote: QuoteType, end: number): void {
    const span = this.#open?.spans.at(-1);
    if (!span || quote === QuoteType.NoValue) return;
    span.end = quote === QuoteType.Unquoted ? end : span.valueEnd + 1;
  }

  #finishTag(end: number, isSelfClosing: boolean): void {
    if (!this.#open) return;
    this.#checkSize(end);
    const { name, spans } = this.#open;
    this.#open = undefined;
    this.#handler.startTag(new Tag(name, this.#take(end), spans), isSelfClosing);
  }
}
