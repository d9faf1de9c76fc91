/** A start tag whose attributes can be changed. Whatever is not changed keeps its bytes. */
import { decodeHTMLAttribute } from 'entities/decode';
import { mask } from './stage.ts';

/** Offsets in the text that follows a tag's name. */
export interface AttributeSpan {
  readonly start: number;
  readonly nameEnd: number;
  valueStart: number;
  valueEnd: number;
  end: number;
}

interface Attribute {
  readonly name: string;
  readonly value: string;
  readonly span: AttributeSpan;
}

/** Raw bytes are masked first, to tell them from the characters that entities stand for. */
function decode(raw: string): string {
  return raw.includes('&') ? decodeHTMLAttribute(raw.replace(/[\x80-\xff]+/g, mask)) : raw;
}

function encode(value: string, quote: string, raw: string): string {
  const unsafe = raw.includes('&') ? /[&"'<\x80-\ud7ff\ue000-\u{10ffff}]/gu : /["']/g;
  return value.replace(unsafe, (character) => {
    if (character === '&') return '&amp;';
    const isOtherQuote = character !== quote && `"'`.includes(character);
    return isOtherQuote ? character : `&#${character.codePointAt(0)};`;
  });
}

export class Tag {
  /** In lower case. */
  readonly name: string;
  /** As the page has them, with entities decoded. */
  readonly attributes: readonly Attribute[];
  readonly #text: string;
  readonly #edits = new Map<Attribute, string>();
  #added = '';

  /** `text` runs from the end of the name to the closing `>`. */
  constructor(name: string, text: string, spans: readonly AttributeSpan[]) {
    this.name = name;
    this.#text = text;
    this.attributes = spans.map((span) => ({
      name: text.slice(span.start, span.nameEnd).toLowerCase(),
      value: decode(text.slice(span.valueStart, span.valueEnd)),
      span,
    }));
  }

  /** The value that the page gave, whatever has been set since. */
  get(name: string): string | undefined {
    return this.attributes.find((attribute) => attribute.name === name)?.value;
  }

  /** `value` is plain ASCII with nothing to escape, or is made from the attribute's own value. */
  set(name: string, value: string): void {
    const attribute = this.attributes.find((each) => each.name === name);
    if (!attribute) {
      this.#added += ` ${name}="${value}"`;
    } else if (value !== attribute.value) {
      const { start, nameEnd, valueStart, valueEnd, end } = attribute.span;
      const quote = end > valueEnd && this.#text[valueEnd] === "'" ? "'" : '"';
      const encoded = encode(value, quote, this.#text.slice(valueStart, valueEnd));
      this.#edits.set(attribute, `${this.#text.slice(start, nameEnd)}=${quote}${encoded}${quote}`);
    }
  }

  remove(name: string): void {
    for (const attribute of this.attributes) if (attribute.name === name) this.#edits.set(attribute, '');
  }

  toString(): string {
    let output = this.#added;
    let copied = 0;
    for (const attribute of this.attributes) {
      const edit = this.#edits.get(attribute);
      if (edit === undefined) continue;
      output += this.#text.slice(copied, attribute.span.start) + edit;
      copied = attribute.span.end;
    }
    return output + this.#text.slice(copied);
  }
}
