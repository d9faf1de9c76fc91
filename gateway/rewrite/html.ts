/** Rewrites attributes, scripts and styles, and leaves alone the text that a reader sees. */
import { Elements, type Page } from './elements.ts';
import { BadBodyError } from './errors.ts';
import { Markup, MAX_HELD_BYTES, type MarkupHandler } from './markup.ts';
import { runStage, toBytes, type Stage } from './stage.ts';
import type { Tag } from './tag.ts';
import { rewriteText, textStage } from './text.ts';

const MAX_SRCDOC_DEPTH = 3;

/** Holds a script or style until its end, since its start tag needs a nonce if the policy has its hash. */
function hashedElement(tag: Tag, { links, policy, charset }: Page): Stage {
  let held = '';
  return {
    write(text) {
      held += text;
      if (held.length <= MAX_HELD_BYTES) return '';
      throw new BadBodyError('The site sent a page with a script that is too large to rewrite.');
    },
    end() {
      const rewritten = rewriteText(held, links);
      if (rewritten !== held) {
        const content = new TextDecoder(charset).decode(toBytes(held.slice(0, -`</${tag.name}`.length)));
        if (policy.allowsInline(content)) tag.set('nonce', policy.nonce);
      }
      return tag.toString() + rewritten;
    },
  };
}

class PageWriter implements MarkupHandler {
  readonly #page: Page;
  readonly #depth: number;
  readonly #elements: Elements;
  #output = '';
  /** Takes the text while inside a script or style. */
  #code: Stage | undefined;

  constructor(page: Page, depth: number) {
    this.#page = page;
    this.#depth = depth;
    this.#elements = new Elements(page);
  }

  text(text: string): void {
    this.#output += this.#code ? this.#code.write(text) : text;
  }

  startTag(tag: Tag, isSelfClosing: boolean): void {
    this.#elements.rewrite(tag);
    if (tag.name === 'iframe') this.#rewriteSrcdoc(tag);
    const isCode = !isSelfClosing && (tag.name === 'script' || tag.name === 'style');
    if (isCode && this.#page.policy.hasHashes) {
      this.#code = hashedElement(tag, this.#page);
      return;
    }
    this.#output += tag.toString();
    if (isCode) this.#code = textStage(this.#page.links);
  }

  endTag(): void {
    this.#output += this.#code?.end() ?? '';
    this.#code = undefined;
  }

  takeOutput(): string {
    const output = this.#output;
    this.#output = '';
    return output;
  }

  #rewriteSrcdoc(tag: Tag): void {
    const srcdoc = tag.get('srcdoc');
    if (srcdoc === undefined) return;
    if (this.#depth >= MAX_SRCDOC_DEPTH) tag.remove('srcdoc');
    else tag.set('srcdoc', runStage(htmlStage(this.#page, this.#depth + 1), srcdoc));
  }
}

export function htmlStage(page: Page, depth = 0): Stage {
  const writer = new PageWriter(page, depth);
  const markup = new Markup(writer);
  return {
    write(text) {
      markup.write(text);
      return writer.takeOutput();
    },
    end() {
      markup.end();
      writer.endTag();
      return writer.takeOutput();
    },
  };
}
