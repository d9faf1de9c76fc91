/** Finds a body's charset, and deals with the two in which ASCII bytes need not be ASCII characters. */
import { Markup } from './markup.ts';
import { mask, type Stage } from './stage.ts';

/** The standard name for a charset's label, if browsers know it. */
export function charsetNamed(label: string | undefined): string | undefined {
  try {
    return label ? new TextDecoder(label).encoding : undefined;
  } catch {
    return undefined;
  }
}

export function charsetOfByteOrderMark(head: Buffer): string | undefined {
  const start = head.toString('hex', 0, 3);
  if (start === 'efbbbf') return 'utf-8';
  return start.startsWith('fffe') ? 'utf-16le' : start.startsWith('feff') ? 'utf-16be' : undefined;
}

/** For a page that declares nothing. Legacy text is hardly ever valid UTF-8 by chance. */
export function looksLikeUtf8(head: Buffer): boolean {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(head, { stream: true }).length < head.length;
  } catch {
    return false;
  }
}

/** Watches the start of a page for a meta tag that names its charset. */
export class MetaCharset {
  found: string | undefined;

  readonly #markup = new Markup({
    text() {},
    endTag() {},
    startTag: (tag) => {
      if (tag.name !== 'meta' || this.found) return;
      const content = tag.get('http-equiv')?.toLowerCase() === 'content-type' ? tag.get('content') : '';
      const charset = charsetNamed(
        tag.get('charset') ?? /charset\s*=\s*["']?([\w:.-]+)/i.exec(content ?? '')?.[1],
      );
      // A tag that could be read as ASCII is not in UTF-16, whatever it says.
      this.found = charset?.startsWith('utf-16') ? 'utf-8' : charset;
    },
  });

  write(chunk: Buffer): void {
    for (let at = 0; at < chunk.length && !this.found; at += 1024) {
      this.#markup.write(chunk.toString('latin1', at, at + 1024));
    }
  }
}

export function utf16ToUtf8(charset: string): Stage {
  const decoder = new TextDecoder(charset);
  const asUtf8 = (text: string): string => Buffer.from(text).toString('latin1');
  return {
    write: (text) => asUtf8(decoder.decode(Buffer.from(text, 'latin1'), { stream: true })),
    end: () => asUtf8(decoder.decode()),
  };
}

/** ISO-2022-JP writes Japanese with bytes such as `<` and `"`, between escapes. This hides those from the rest. */
export function maskIso2022(): Stage {
  const ESCAPE = '\x1b';
  let held = '';
  let isShifted = false;
  return {
    write(text) {
      const [first = '', ...escaped] = (held + text).split(ESCAPE);
      held = (escaped.at(-1)?.length ?? 2) < 2 ? ESCAPE + escaped.pop() : '';
      let output = isShifted ? mask(first) : first;
      for (const run of escaped) {
        isShifted = /^(\$[@B]|\(I)/.test(run);
        output += ESCAPE + (isShifted ? mask(run) : run);
      }
      return output;
    },
    end: () => held,
  };
}
