/** Reads the start of a body before its headers are answered, and loses none of it. */

export type Chunks = AsyncIterableIterator<Buffer>;

export interface Peeked {
  readonly head: Buffer;
  /** The whole body, `head` included. */
  readonly chunks: Chunks;
}

/** Enough for a byte order mark, or to tell one kind of deflate from the other. */
const LEAST_BYTES = 3;
export const MOST_BYTES = 256 * 1024;

/**
 * Waits for the first few bytes. Then reads on until `isEnough` says so of a chunk, for `patienceMs` at most,
 * so that a page which is sent bit by bit is also shown bit by bit.
 */
export async function peek(
  source: Chunks,
  patienceMs = 0,
  isEnough: (chunk: Buffer) => boolean = () => patienceMs === 0,
): Promise<Peeked> {
  const read: Buffer[] = [];
  let length = 0;
  let pending: Promise<IteratorResult<Buffer>> | undefined;
  let timer: NodeJS.Timeout | undefined;
  let deadline: Promise<undefined> | undefined;
  try {
    while (length < MOST_BYTES) {
      if (length >= LEAST_BYTES)
        deadline ??= new Promise((resolve) => (timer = setTimeout(resolve, patienceMs, undefined)));
      pending = source.next();
      const next = await (deadline ? Promise.race([pending, deadline]) : pending);
      if (!next || next.done) break;
      pending = undefined;
      read.push(next.value);
      length += next.value.length;
      if (isEnough(next.value) && length >= LEAST_BYTES) break;
    }
  } finally {
    clearTimeout(timer);
  }

  const head = Buffer.concat(read);
  async function* whole(): Chunks {
    yield head;
    const next = await pending;
    if (next?.done) return;
    if (next) yield next.value;
    yield* source;
  }
  return { head, chunks: whole() };
}
