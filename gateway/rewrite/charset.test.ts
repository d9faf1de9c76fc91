import iconv from 'iconv-lite';
import { describe, expect, it } from 'vitest';
import { byteByByte, rewriteChunks, WWW } from './testing/rewrite.ts';

const page = (text: string, host = 'www.news.example', head = '') =>
  `${head}<a title="${text}" href="//${host}/${text}?a&amp;b">${text}</a>`;

describe('charsets', () => {
  it.each([
    ['utf-8', 'Grüße 😀'],
    ['windows-1252', 'café €'],
    ['koi8-r', 'Новости'],
    ['shift_jis', '表示ソ'],
    ['gb18030', '新闻😀'],
    ['big5', '許功蓋'],
  ])('keeps %s, cut at every byte', async (charset, text) => {
    const { bytes } = await rewriteChunks(byteByByte(iconv.encode(page(text), charset)), {
      type: `text/html; charset=${charset}`,
    });
    expect(bytes).toEqual(iconv.encode(page(text, WWW), charset));
  });

  it.each(['utf-16le', 'utf-16be'])('turns %s into UTF-8, whatever the header says', async (charset) => {
    const chunks = byteByByte(iconv.encode(page('é😀'), charset, { addBOM: true }));
    const { headers, bytes } = await rewriteChunks(chunks, { type: 'text/html; charset=iso-8859-1' });
    expect([headers['content-type'], bytes.toString()]).toEqual([
      'text/html; charset=utf-8',
      page('é😀', WWW),
    ]);
  });

  it('does not take the bytes of ISO-2022-JP for markup', async () => {
    const text = '\x1b$B$"<!\x1b(B';
    const { bytes } = await rewriteChunks(byteByByte(Buffer.from(page(text))), {
      type: 'text/html; charset=iso-2022-jp',
    });
    expect(bytes.toString()).toBe(page(text, WWW));
  });

  it.each([
    ['<meta charset=KOI8-R>', 'koi8-r', 'koi8-r'],
    ['<meta content="text/html; charset=cp1251" http-equiv=Content-Type>', 'cp1251', 'windows-1251'],
    ['<!-- <meta charset=big5> --><script>"<meta charset=big5>"</script>', 'utf-8', 'utf-8'],
    ['<meta charset=utf-16>', 'utf-8', 'utf-8'],
    ['', 'koi8-r', undefined],
  ])('names in the header the charset of a page with a late %j', async (meta, charset, named) => {
    const head = `<style>${' '.repeat(9000)}</style>${meta}`;
    const { headers, bytes } = await rewriteChunks(
      [iconv.encode(page('Новости', undefined, head), charset)],
      { type: 'text/html' },
    );
    expect(headers['content-type']).toBe(named ? `text/html; charset=${named}` : 'text/html');
    expect(iconv.decode(bytes, charset)).toBe(page('Новости', WWW, head));
  });

  it("finds and replaces in the page's charset", async () => {
    const site = {
      replacements: [
        { find: 'café', replace: 'thé' },
        { find: '新', replace: '!' },
      ],
    };
    const { bytes } = await rewriteChunks([Buffer.from('café?', 'latin1')], {
      type: 'text/html; charset=latin1',
      site,
    });
    expect(bytes.toString('latin1')).toBe('thé?');
  });
});
