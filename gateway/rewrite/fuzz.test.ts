import fc from 'fast-check';
import { expect, it } from 'vitest';
import { rewriteChunks } from './testing/rewrite.ts';

const LONG_RUN = Number(process.env.ANONPASS_FUZZ ?? 0);
const RUN = LONG_RUN ? { numRuns: LONG_RUN } : { numRuns: 300, seed: 3 };
const LIMIT = LONG_RUN ? { timeout: 0 } : {};

const HOSTS = ['www.news.example', 'cdn.news.example'];
const SYNTAX = [
  ...'<a |<img |<script>|</script>|</scr|<style>|</style >|<title>|</title>|<textarea>|<!--|-->|<![CDATA[|]]>'.split(
    '|',
  ),
  ...'href=|src="|data-x=\'|srcdoc="|<iframe |>|/>|<|"|\'|=| |\n|&amp;|&#47;|&|?u=|@|.|:|:443|/|\\/|\\u002F'.split(
    '|',
  ),
  ...'https://|https:\\/\\/|//|http:|other.example|é|😀|abab|aba|\x1b$B|\x1b(B|\x1b'.split('|'),
  'x'.repeat(350),
];
const documentOf = (pieces: string[]) =>
  fc
    .array(fc.constantFrom(...pieces), { maxLength: 80, size: 'max' })
    .map((parts) => Buffer.from(parts.join('')));
const type = fc.constantFrom('text/html; charset=utf-8', 'text/html; charset=iso-2022-jp', 'text/javascript');
const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 1, max: 500 })), {
  minLength: 1,
});

function cut(bytes: Buffer, lengths: number[]): Buffer[] {
  const chunks: Buffer[] = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1)!.length) {
    chunks.push(bytes.subarray(at, at + lengths[chunks.length % lengths.length]!));
  }
  return chunks;
}

it('gives the same output however the input is cut', LIMIT, async () => {
  const links = HOSTS.flatMap((host) => [host, `https://${host}`, `//${host}/`, `<a href="//${host}">`]);
  const site = {
    replacements: [
      { find: 'abab', replace: 'https://^Awww.news.example/a' },
      { find: 'aé', replace: '' },
    ],
  };
  await fc.assert(
    fc.asyncProperty(
      documentOf([...SYNTAX, ...links]),
      type,
      sizes,
      fc.boolean(),
      async (bytes, type, lengths, hashed) => {
        const setup = {
          type,
          site,
          headers: hashed ? { 'content-security-policy': "script-src 'sha256-AA'" } : {},
        };
        const whole = await rewriteChunks([bytes], setup);
        const parts = await rewriteChunks(cut(bytes, lengths), setup);
        expect(parts.bytes.toString('latin1')).toBe(whole.bytes.toString('latin1'));
      },
    ),
    RUN,
  );
});

it('changes no byte of a body that names no proxied host', LIMIT, async () => {
  await fc.assert(
    fc.asyncProperty(documentOf(SYNTAX), type, sizes, async (bytes, type, lengths) => {
      const rewritten = await rewriteChunks(cut(bytes, lengths), { type, site: { confine: false } });
      expect(rewritten.bytes.toString('latin1')).toBe(bytes.toString('latin1'));
    }),
    RUN,
  );
});
