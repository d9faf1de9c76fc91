/** Puts together the stages for one body, and runs them over its chunks. */
import { charsetOfByteOrderMark, looksLikeUtf8, maskIso2022, MetaCharset, utf16ToUtf8 } from './charset.ts';
import type { Page } from './elements.ts';
import { htmlStage } from './html.ts';
import type { Media } from './media.ts';
import { MOST_BYTES, peek, type Chunks } from './peek.ts';
import { replaceStages } from './replace.ts';
import { chain, toBytes, type Stage } from './stage.ts';
import { textStage } from './text.ts';

/** How long a page without a charset is watched for one. After that the browser decides, as it would anyway. */
const CHARSET_PATIENCE_MS = 500;
/** Long enough for a small body to prove whole, while the answer can still be a 502. */
const DAMAGE_PATIENCE_MS = 20;
const SLICE_BYTES = 64 * 1024;

export interface RewrittenBody {
  readonly chunks: Chunks;
  /** The charset of `chunks`, where Content-Type must be told of it. */
  readonly charset?: string | undefined;
}

function stagesFor(media: Media, page: Page, charset: string): Stage {
  const isUtf16 = charset.startsWith('utf-16');
  const working = isUtf16 ? 'utf-8' : charset;
  return chain([
    ...(isUtf16 ? [utf16ToUtf8(charset)] : []),
    ...(charset === 'iso-2022-jp' ? [maskIso2022()] : []),
    ...replaceStages(page.links, working),
    media.rewrite === 'html' ? htmlStage({ ...page, charset: working }) : textStage(page.links),
  ]);
}

async function* run(stage: Stage, chunks: Chunks, { links }: Page): Chunks {
  async function* release(text: string): Chunks {
    if (!text) return;
    await links.directory.saved();
    yield toBytes(text);
  }
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      yield* release(stage.write(chunk.toString('latin1', at, at + SLICE_BYTES)));
    }
  }
  yield* release(stage.end());
}

/**
 * Longer links can push a meta tag past the point where browsers stop looking for it,
 * so the charset of a page that does not name one in its header is found here.
 */
async function findPageCharset(source: Chunks): Promise<RewrittenBody> {
  const meta = new MetaCharset();
  const { head, chunks } = await peek(source, CHARSET_PATIENCE_MS, (chunk) => {
    meta.write(chunk);
    return meta.found !== undefined;
  });
  const guess = (): string | undefined => (looksLikeUtf8(head.subarray(0, MOST_BYTES)) ? 'utf-8' : undefined);
  return { chunks, charset: meta.found ?? guess() };
}

export async function rewriteBody(
  source: Chunks,
  media: Media,
  page: Page,
  isCompressed: boolean,
): Promise<RewrittenBody> {
  const { head, chunks } = await peek(source, isCompressed ? DAMAGE_PATIENCE_MS : 0);
  if (media.rewrite === 'none') return { chunks };
  const declared = charsetOfByteOrderMark(head) ?? media.charset;
  const body = !declared && media.type === 'text/html' ? await findPageCharset(chunks) : { chunks };
  const charset = declared ?? body.charset ?? 'utf-8';
  return {
    chunks: run(stagesFor(media, page, charset), body.chunks, page),
    charset: charset.startsWith('utf-16') ? 'utf-8' : body.charset,
  };
}
