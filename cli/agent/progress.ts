/** A download's progress: one line that rewrites itself on a terminal, and a line now and then elsewhere. */

function size(bytes: number): string {
  if (bytes < 1000) return `${bytes} B`;
  const power = Math.min(4, Math.floor(Math.log10(bytes) / 3));
  return `${(bytes / 1000 ** power).toFixed(1)} ${'kMGT'[power - 1]}B`;
}

/** A step of a pipeline that passes the chunks on. */
export function withProgress(
  total: number | undefined,
): (chunks: AsyncIterable<Buffer>) => AsyncIterable<Buffer> {
  const terminal = process.stderr.isTTY;
  return async function* (chunks) {
    let [done, shownAt] = [0, performance.now()];
    const show = (): void => {
      const line = total
        ? `${size(done)} of ${size(total)} (${Math.floor((100 * done) / total)}%)`
        : size(done);
      process.stderr.write(terminal ? `\r\x1b[K${line}` : `${line}\n`);
      shownAt = performance.now();
    };
    try {
      for await (const chunk of chunks) {
        done += chunk.length;
        if (performance.now() - shownAt > (terminal ? 200 : 5000)) show();
        yield chunk;
      }
    } finally {
      show();
      if (terminal) process.stderr.write('\n');
    }
  };
}
