/** Undoes Content-Encoding, with a limit on how far a body may expand. */
import { pipeline, type Transform } from 'node:stream';
import { createBrotliDecompress, createGunzip, createInflate, createInflateRaw, type Zlib } from 'node:zlib';
import { BadBodyError } from './errors.ts';
import { peek, type Chunks } from './peek.ts';

/** A body may grow to this size, and beyond it to `MAX_RATIO` times what has been received. */
export const FREE_EXPANSION_BYTES = 32 * 1024 * 1024;
const MAX_RATIO = 100;
const MAX_CODINGS = 2;
const OPTIONS = { chunkSize: 64 * 1024 };

/** The codings of a body, in the order in which they were applied. */
export function parseCodings(contentEncoding: string): string[] {
  if (!contentEncoding) return [];
  return contentEncoding
    .split(',')
    .map((coding) =>
      coding
        .trim()
        .toLowerCase()
        .replace(/^x-gzip$/, 'gzip'),
    )
    .filter((coding) => !['', 'identity', 'none', 'utf-8'].includes(coding));
}

export function accepts(acceptEncoding: string, coding: string): boolean {
  const offers = acceptEncoding.toLowerCase().replaceAll(' ', '').split(',');
  const offerOf = (name: string): string | undefined => offers.find((offer) => offer.split(';')[0] === name);
  const offer = offerOf(coding) ?? offerOf('*');
  return offer !== undefined && !/;q=0(\.0*)?$/.test(offer);
}

function decoderFor(coding: string, head: Buffer): Transform & Zlib {
  if (coding === 'gzip') return createGunzip(OPTIONS);
  if (coding === 'br') return createBrotliDecompress(OPTIONS);
  if (coding !== 'deflate')
    throw new BadBodyError('The site compressed its answer in a way that was not asked for.');
  // Some servers leave out the zlib wrapper, and browsers put up with it.
  const header = head.length < 2 ? 0 : head.readUInt16BE();
  return (header & 0x0f00) === 0x0800 && header % 31 === 0
    ? createInflate(OPTIONS)
    : createInflateRaw(OPTIONS);
}

async function* decode(source: Chunks, coding: string): Chunks {
  const { head, chunks } = await peek(source);
  if (head.length === 0) return;
  const decoder = decoderFor(coding, head);
  const mislabelled = (): Error =>
    new BadBodyError(`The site's answer is not the ${coding} data that it claims to be.`);
  try {
    yield* pipeline(chunks, decoder, () => {});
  } catch (error) {
    throw /^(Z_|ERR__ERROR_)/.test(String((error as NodeJS.ErrnoException).code)) ? mislabelled() : error;
  }
  // Brotli has no magic number: the first byte of plain text can read as a whole, empty stream.
  if (decoder.bytesWritten < Math.min(head.length, 2)) throw mislabelled();
}

export async function* decompress(source: Chunks, codings: readonly string[]): Chunks {
  if (codings.length > MAX_CODINGS)
    throw new BadBodyError('The site compressed its answer too many times over.');
  let received = 0;
  async function* counted(): Chunks {
    for await (const chunk of source) {
      received += chunk.length;
      yield chunk;
    }
  }
  async function* limited(chunks: Chunks): Chunks {
    let expanded = 0;
    for await (const chunk of chunks) {
      expanded += chunk.length;
      if (expanded > Math.max(FREE_EXPANSION_BYTES, MAX_RATIO * received)) {
        throw new BadBodyError("The site's compressed answer expands past the gateway's limit.");
      }
      yield chunk;
    }
  }
  yield* codings.reduceRight((chunks, coding) => limited(decode(chunks, coding)), counted());
}
