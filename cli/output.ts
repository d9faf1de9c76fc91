/** Long output, made and printed in batches, so that memory stays bounded. */
import { once } from 'node:events';
import { stringify } from 'csv-stringify/sync';
import { Failure } from './failure.ts';

/** Enough writes at once to share the wait for the disk, and few enough not to hold up a login. */
const BATCH = 500;

/** A cell that a spreadsheet would run as a formula gets an apostrophe, as does one that has its own. */
export function csvLines(rows: readonly (readonly string[])[]): string {
  const escaped = rows.map((row) => row.map((cell) => cell.replace(/^(?=['=+\-@＝＋－＠])/, "'")));
  // Quotes keep a cell whole where a spreadsheet splits at semicolons.
  return stringify(escaped, { quoted_match: /[;|]/ });
}

/** Waits for a slow reader. */
export async function print(text: string): Promise<void> {
  if (process.stdout.write(text)) return;
  await once(process.stdout, 'drain').catch((error: Error) => {
    throw new Failure(`The output could not be written: ${error.message}`);
  });
}

export async function* inBatches<T>(items: AsyncIterable<T> | Iterable<T>): AsyncIterable<T[]> {
  let batch: T[] = [];
  try {
    for await (const item of items) {
      if (batch.push(item) < BATCH) continue;
      yield batch;
      batch = [];
    }
  } catch (error) {
    // What came before a fault in the input is still good.
    yield batch;
    throw error;
  }
  yield batch;
}

/** Calls `make` `count` times, a batch at once. */
export async function* makeMany<T>(count: number, make: () => Promise<T>): AsyncIterable<T[]> {
  for (let made = 0; made < count; made += BATCH)
    yield await Promise.all(Array.from({ length: Math.min(BATCH, count - made) }, () => make()));
}
