/** Reads a CSV file as spreadsheets save it, as a stream. */
import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { CsvError, parse, type Info } from 'csv-parse';
import iconv from 'iconv-lite';
import { EXIT, Failure } from '../failure.ts';
import { findHeader, type ColumnOptions, type Header } from './csv-header.ts';

const START_BYTES = 64 * 1024;
const MAX_ROW_CHARACTERS = 256 * 1024;
const BYTE_ORDER_MARKS: Record<string, string> = { efbb: 'utf-8', fffe: 'utf-16le', feff: 'utf-16be' };

export interface TableOptions extends ColumnOptions {
  readonly encoding?: string | undefined;
}

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
}

export interface Table {
  readonly header: Header;
  /** Throws a `Failure` at a line after which the rows cannot be told apart. */
  readonly rows: AsyncIterable<Row>;
}

/** The first `length` or more, and then the whole again. A pipe can be read only once. */
async function peek<T extends { length: number }>(
  source: AsyncIterable<T>,
  length: number,
): Promise<[T[], AsyncIterable<T>]> {
  const iterator = source[Symbol.asyncIterator]();
  const start: T[] = [];
  for (let seen = 0; seen < length;) {
    const next = await iterator.next();
    if (next.done) break;
    start.push(next.value);
    seen += next.value.length;
  }
  async function* whole(): AsyncIterable<T> {
    yield* start;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return [start, whole()];
}

/** Every line ending becomes LF, so that a line's number is the one that an editor shows. */
async function* textOf(path: string, named = 'utf-8'): AsyncIterable<string> {
  if (!iconv.encodingExists(named)) throw new Failure(`There is no encoding "${String(named)}".`, EXIT.usage);
  const [start, bytes] = await peek<Buffer>(path === '-' ? process.stdin : createReadStream(path), 2).catch(
    (error: Error) => {
      throw new Failure(`Cannot read ${path}: ${error.message}`, EXIT.usage);
    },
  );
  const mark = Buffer.concat(start).toString('hex', 0, 2);
  if (mark === '504b' || mark === 'd0cf')
    throw new Failure('This is a workbook. Save it as "CSV UTF-8".', EXIT.usage);
  const decoder = iconv.getDecoder(BYTE_ORDER_MARKS[mark] ?? named);
  let heldBack = '';
  for await (const chunk of bytes) {
    const text = heldBack + decoder.write(chunk);
    heldBack = text.endsWith('\r') ? '\r' : '';
    yield text.slice(0, text.length - heldBack.length).replace(/\r{1,2}\n|\r/g, '\n');
  }
  yield decoder.end() ?? '';
}

async function* rowsOf(text: AsyncIterable<string>, header: Header): AsyncIterable<Row> {
  const parser = parse({
    delimiter: header.separator,
    record_delimiter: '\n',
    from_line: header.line + 1,
    max_record_size: MAX_ROW_CHARACTERS,
    relax_column_count: true,
    relax_quotes: true,
    ltrim: true,
    info: true,
    // A fault joins the rows, in its place. Thrown, it would discard the rows that are read and not yet taken.
    skip_records_with_error: true,
  });
  parser.on('skip', (fault: CsvError) => parser.push(fault));
  let line = header.line + 1;
  for await (const next of pipeline(text, parser, () => {}) as AsyncIterable<
    CsvError | { record: string[]; info: Info }
  >) {
    if (next instanceof CsvError) {
      throw new Failure(
        `The import stopped at line ${line}: a quote is not closed, or a row is too long.`,
        EXIT.usage,
      );
    }
    yield { line, cells: next.record.map((cell) => cell.trim()) };
    line = next.info.lines + 1;
  }
}

/** `path` is `-` for standard input. */
export async function openTable(path: string, options: TableOptions): Promise<Table> {
  const [start, text] = await peek(textOf(path, options.encoding), START_BYTES);
  const header = findHeader(start.join(''), options);
  return { header, rows: rowsOf(text, header) };
}
