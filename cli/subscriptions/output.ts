/** What the commands print. References come from outside, so they are made harmless first. */
import { once } from 'node:events';
import { stringify } from 'csv-stringify/sync';
import { Failure } from '../failure.ts';

/** A cell that a spreadsheet would run as a formula gets an apostrophe, as does one that has its own. */
export function csvLines(rows: readonly (readonly string[])[]): string {
  const escaped = rows.map((row) => row.map((cell) => cell.replace(/^(?=['=+\-@＝＋－＠])/, "'")));
  // Quotes keep a cell whole where a spreadsheet splits at semicolons.
  return stringify(escaped, { quoted_match: /[;|]/ });
}

/** Waits for a slow reader, so that memory stays bounded. */
export async function print(text: string): Promise<void> {
  if (process.stdout.write(text)) return;
  await once(process.stdout, 'drain').catch((error: Error) => {
    throw new Failure(`The output could not be written: ${error.message}`);
  });
}

export async function* inBatches<T>(items: AsyncIterable<T> | Iterable<T>, size: number): AsyncIterable<T[]> {
  let batch: T[] = [];
  try {
    for await (const item of items) {
      if (batch.push(item) < size) continue;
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
